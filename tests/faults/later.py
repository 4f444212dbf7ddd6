"""The commands that follow a run, in the test's own process."""

from flows.request import Call, Request
from pipeline.curate import curate


def run_here(request):
    job = request.job()
    with job.claimed() as lease:
        return curate(job, lease)


def mixed(folder, out):
    run_here(Request.check_mix(Call([folder], out, offline=True)))
    return out
