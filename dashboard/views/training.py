"""A training run's curves, and the curation runs behind it."""

import math

from dashboard.catalog import Catalog
from dashboard.queries import Row, select
from dashboard.training_run import TrainingRun
from dashboard.views.runs import summary
from dashboard.wholeness import verdict_on

MOST_POINTS = 500
EVENTS_SHOWN = 30


def curves(catalog: Catalog, run: TrainingRun) -> Row:
    """In a long run, each point is the mean of some steps."""
    # By content: the path in the record may have moved, and may lie outside the dashboard's folders.
    served = {
        verdict_on(other.root).shards_fingerprint: other.name
        for other in catalog.curations()[::-1]
        if other.is_finished
    }
    data = [
        source.model_dump(exclude={"path"})
        | {"name": source.path.rpartition("/")[2], "run": served.get(source.fingerprint)}
        for source in run.outline.data
    ]
    metrics = run.metrics()
    width = max(1, math.ceil(len(metrics) / MOST_POINTS))
    means = ", avg(COLUMNS(* EXCLUDE step))" if metrics.num_columns > 1 else ""
    query = f"SELECT max(step)::BIGINT AS step{means} FROM metrics GROUP BY ceil(step / {width}) ORDER BY 1"
    return summary(run, [], 0) | {
        "data": data,
        "events": run.events[-EVENTS_SHOWN:],
        "steps_per_point": width,
        "series": select(query, metrics=metrics).to_pydict(),
    }
