"""The flow of Llama 3's rounds: one Prefect task for each step."""

from collections.abc import Callable

from upath import UPath

from core.formats.status import OUTER_LEASE
from core.lease import Lease
from flows.services.connect import connected_to_prefect
from training.rejection.rounds import Rounds


def run_flow(rounds: Rounds, show: Callable[[str], None]) -> None:
    with Lease(UPath(rounds.out / OUTER_LEASE)), connected_to_prefect():
        import prefect

        from flows.curation import as_task, quiet_console, sigterm_interrupts

        @prefect.flow(name="crawlmill-rounds", persist_result=False)
        def flow(model: str, out: str, count: int) -> None:
            """The parameters are for the people who read Prefect's UI."""
            with sigterm_interrupts():
                for name, work in rounds.steps():
                    show(f"{name}: {as_task(name, work)}")

        with quiet_console():
            flow(rounds.call.model, str(rounds.out), rounds.call.rounds)
