"""The part of check.py that runs in the new environment, with no extra, beside the sample's run."""

import contextlib
import importlib
import io
import pkgutil
import sys
from pathlib import Path

import crawlmill
from crawlmill.cli import main
from crawlmill.shadowing import HOME, PACKAGES

RUN = "run latest --mirror data/mirror --offline --out refused"
NEEDING_AN_EXTRA = {
    f"{RUN} --train tiny": "train",
    "train pretrain --data run --out refused": "train",
    "sample --model m --data d --out refused": "train",
    "rounds --model m --pairs p --out refused": "train",
    "generate --model m Hello": "train",
    "eval --model m --data d": "train",
    "tune": "train",
    "scaling sweep --data run --out refused --flops 1e12": "train",
    "ablate run/documents --out refused --recipe llama3 --recipe c.yaml --eval e --offline": "train",
    f"{RUN} --set semantic_dedup.model=owner/model": "transformers",
    "classifier train quality --labels data/chats.jsonl --base data --out refused": "transformers",
    f"{RUN} --set read.pdf=true": "pdf",
    f"{RUN} --set extract.engine=trafilatura": "trafilatura",
    "scaling fit runs.csv --plot fit.png": "plots",
}
# The extras', and those of the programs that rebuild the bundled models.
ABSENT = {
    "torch",
    "safetensors",
    "transformers",
    "triton",
    "pypdfium2",
    "lightgbm",
    "sklearn",
    "threadpoolctl",
}


def every_module_imports():
    for package in PACKAGES:
        assert Path(importlib.import_module(package).__file__).is_relative_to(sys.prefix), package
        for module in pkgutil.walk_packages([str(HOME / package)], f"{package}.", onerror=lambda _: None):
            try:
                importlib.import_module(module.name)
            except ModuleNotFoundError as error:
                assert error.name in ABSENT, f"{module.name}: {error}"


def a_missing_extra_is_named():
    for line, extra in NEEDING_AN_EXTRA.items():
        with contextlib.redirect_stderr(io.StringIO()) as said:
            status = main(line.split())
        advice = f"Install the extra `{extra}`: {sys.executable} -m pip install "
        assert status == 2 and advice in said.getvalue(), f"{line}: {said.getvalue()}"


def the_api_works():
    report = crawlmill.run("latest", "run", mirror="data/mirror", offline=True)
    assert isinstance(report, crawlmill.Report) and 0 < report.documents < report.records
    assert "lighthouse" in crawlmill.extract(Path("page.html").read_bytes())


def every_recipe_curates():
    """In this process, to spare Ray's start. It loads each bundled model and list."""
    from flows.request import Call, Request
    from pipeline.curate import curate

    for recipe in ("fineweb", "gpt3", "dclm", "indic", "unfiltered"):
        call = Call("latest", recipe, recipe, mirror="data/mirror", limit=1, skip="tokenize", offline=True)
        job = Request.check(call).job()
        with job.claimed() as lease:
            report = curate(job, lease)
        failed = [
            r for stage in report.stages for r in stage.reasons if r.name == "stage_error" and r.dropped
        ]
        assert report.records and not failed, recipe


if __name__ == "__main__":
    a_missing_extra_is_named()
    the_api_works()
    every_recipe_curates()
    every_module_imports()
