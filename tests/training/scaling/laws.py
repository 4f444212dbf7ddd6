"""Runs that follow a known law exactly."""

import numpy as np

from training.scaling.runs import Runs

KNOWN = {"E": 1.69, "A": 406.4, "B": 410.7, "alpha": 0.34, "beta": 0.28}  # as Chinchilla's paper prints it


def lawful(parameters, tokens):
    parameters, tokens = (each.ravel().astype(float) for each in np.broadcast_arrays(parameters, tokens))
    return Runs(parameters, tokens, 1.69 + 406.4 / parameters**0.34 + 410.7 / tokens**0.28)


def square():
    return lawful(np.array([[1e7], [1e8], [1e9], [1e10]]), np.array([2e9, 3e10, 5e11]))


def rows_of(runs):
    return zip(runs.parameters.tolist(), runs.tokens.tolist(), runs.loss.tolist(), strict=True)


def write_csv(path, runs, more=""):
    path.write_text(
        "parameters,tokens,loss\n" + "".join(f"{n},{d},{y}\n" for n, d, y in rows_of(runs)) + more
    )
    return str(path)
