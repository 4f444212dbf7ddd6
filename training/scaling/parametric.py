"""Chinchilla's law, loss = E + A / N^alpha + B / D^beta, and its fit (arXiv 2203.15556, appendix D.2)."""

import itertools
import math

import numpy as np
import pydantic
from scipy.optimize import minimize, nnls

from core.errors import UsageError
from training.scaling.runs import FLOPS_PER_PARAMETER_TOKEN, Runs

HUBER_DELTA = 1e-3
FEWEST_RUNS, FEWEST_VALUES = 6, 3  # one more than the law's constants; enough to show a curve
LEAST_SPREAD = 0.05  # in nats: closer sizes count as one
LEAST_EFFECT = 1e-3  # of size or tokens, as a share of the loss
EXPONENTS = (0.01, 3.0)  # a fit that ends on either has found no power law
STARTING_EXPONENTS = (0.1, 0.3, 0.6, 1.2)
RESAMPLES, CONFIDENCE = 200, 0.95


class Law(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    E: float = pydantic.Field(ge=0)
    A: float = pydantic.Field(gt=0)
    B: float = pydantic.Field(gt=0)
    alpha: float = pydantic.Field(ge=EXPONENTS[0], le=EXPONENTS[1])
    beta: float = pydantic.Field(ge=EXPONENTS[0], le=EXPONENTS[1])

    def loss(self, parameters: np.ndarray | float, tokens: np.ndarray | float) -> np.ndarray:
        return self.E + self.A * np.power(parameters, -self.alpha) + self.B * np.power(tokens, -self.beta)

    def best_parameters(self, flops: float) -> float:
        """The size with the lowest loss for a budget, with one parameter and one token at least."""
        most = math.log(flops / FLOPS_PER_PARAMETER_TOKEN)
        balance = math.log(self.alpha / self.beta) + math.log(self.A) - math.log(self.B)
        return math.exp(min(max((balance + self.beta * most) / (self.alpha + self.beta), 0), most))


def too_little(parameters: np.ndarray, tokens: np.ndarray) -> str | None:
    """Why runs of these sizes cannot settle the law, whatever their losses."""
    logs = np.log([parameters, tokens])
    if (different := np.unique(logs, axis=1).shape[1]) < FEWEST_RUNS:
        return (
            f"the law has five constants, so it takes {FEWEST_RUNS} different runs, and there are {different}"
        )
    for name, values in zip(("model sizes", "token counts"), logs, strict=True):
        if (count := distinct(values)) < FEWEST_VALUES:
            return f"the law takes {FEWEST_VALUES} different {name}, and there are {count}"
    if np.linalg.eigvalsh(np.cov(logs))[0] < (LEAST_SPREAD / 2) ** 2:
        return (
            "the tokens follow from the size, as in one budget or at one ratio, "
            "so their effects cannot be told apart"
        )
    return None


def distinct(logs: np.ndarray) -> int:
    count, last = 0, -math.inf
    for value in np.sort(logs).tolist():
        if value > last + LEAST_SPREAD:
            count, last = count + 1, value
    return count


def fit_law(runs: Runs) -> Law:
    if cause := too_little(runs.parameters, runs.tokens):
        raise UsageError(f"too little to fit: {cause}. Add runs of other sizes and lengths.")
    problem = _Problem(runs)
    starts = itertools.starmap(problem.start, itertools.product(STARTING_EXPONENTS, repeat=2))
    best = min(map(problem.descend, starts), key=lambda point: problem.huber(point)[0])
    effects = np.ptp(problem.terms(best), axis=1)
    for name, effect, exponent in zip(("size", "tokens"), effects, best[3:], strict=True):
        if effect < LEAST_EFFECT or not EXPONENTS[0] < exponent < EXPONENTS[1]:
            raise UsageError(
                f"no law fits: in these runs the loss does not fall as a power of the {name}. "
                "Add runs over a wider range, or leave out those that went wrong."
            )
    return problem.law(best)


def bootstrap(runs: Runs, law: Law) -> dict[str, tuple[float, float]]:
    """Each constant's interval over fits to runs drawn with replacement."""
    draw, fits = np.random.RandomState(0), []
    for _ in range(RESAMPLES):
        problem = _Problem(runs[draw.randint(len(runs), size=len(runs))])
        fits.append(list(problem.law(problem.descend(problem.point(law))).model_dump().values()))
    lows, highs = np.quantile(fits, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0).tolist()
    return dict(zip(Law.model_fields, zip(lows, highs, strict=True), strict=True))


class _Problem:
    """In units of the runs' geometric means, or log A and alpha would lie in a narrow valley.

    A point is (E, log A, log B, alpha, beta).
    """

    def __init__(self, runs: Runs) -> None:
        logs = np.log([runs.parameters, runs.tokens, runs.loss])
        means = logs.mean(1)
        self.centres, self.log_unit = means[:2], means[2]
        self.logs, self.log_loss = logs[:2] - self.centres[:, None], logs[2] - self.log_unit

    def terms(self, point: np.ndarray) -> np.ndarray:
        return np.exp(point[1:3, None] - point[3:, None] * self.logs)  # (2, runs)

    def huber(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Of the log residuals, over delta, and its gradient."""
        terms = self.terms(point)
        predicted = point[0] + terms.sum(0)
        residuals = np.log(predicted) - self.log_loss
        slopes = np.clip(residuals / HUBER_DELTA, -1, 1)
        pull = slopes / predicted
        gradient = np.concatenate([[pull.sum()], terms @ pull, -(terms * self.logs) @ pull])
        return slopes @ (residuals - slopes * HUBER_DELTA / 2), gradient

    def start(self, *exponents: float) -> np.ndarray:
        """Given the exponents, the law is linear."""
        columns = np.vstack([np.ones_like(self.log_loss), self.terms(np.array([0, 0, 0, *exponents]))])
        floor, *scales = nnls((columns / np.exp(self.log_loss)).T, np.ones_like(self.log_loss))[0]
        return np.array([floor, *np.log(np.maximum(scales, 0.01)), *exponents])

    def descend(self, start: np.ndarray) -> np.ndarray:
        bounds = [(0, None), (-30, 30), (-30, 30), EXPONENTS, EXPONENTS]
        options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 1000}
        return minimize(self.huber, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options).x

    def law(self, point: np.ndarray) -> Law:
        a, b = np.exp(point[1:3] + point[3:] * self.centres + self.log_unit)
        return Law(E=point[0] * math.exp(self.log_unit), A=a, B=b, alpha=point[3], beta=point[4])

    def point(self, law: Law) -> np.ndarray:
        exponents = np.array([law.alpha, law.beta])
        scales = np.log([law.A, law.B]) - exponents * self.centres - self.log_unit
        return np.array([law.E / math.exp(self.log_unit), *scales, *exponents])
