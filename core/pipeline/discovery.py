"""`discover` on a table: the stage, and what its run shows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.discover.odes import discover_table
from hode.core.fit.problem import Problem
from hode.core.pipeline import artifacts
from hode.core.pipeline.outputs import Shown, of_fit
from hode.core.pipeline.provenance import code, digest, versions
from hode.core.pipeline.scenes import Fitted, scene_of
from hode.core.pipeline.workers import Workers
from hode.core.report import exports, tables
from hode.core.report.figures import front
from hode.core.report.figures.plate import Drawing

# The code that a discovery depends on.
_CODE = (
    "expression",
    "config",
    "data",
    "dynamics",
    "fit",
    "propose",
    "selection",
    "discover",
    "pipeline/artifacts",
)


def discovered(
    study: Study, data: Sequence[object], name: str, compute: Callable[[], bytes], workers: Workers
) -> bytes:
    """The run's file `name`: computed, or taken from an earlier run with the same inputs."""
    key = digest(versions(), code(*_CODE), study.discovery, study.config.seed, *data)
    if content := workers.run.recall(name, key):
        workers.note("Reusing the equations from an earlier run")
        return content
    workers.run.keep(name, key, content := compute())
    return content


def of_front(result: dict[str, Any], measure: str, workers: Workers) -> Drawing:
    """`measure` says what the front's error is."""
    workers.run.write("front.csv", tables.front(result))
    workers.run.write("pareto-set.csv", tables.pareto_set(result))
    workers.run.write("equations.tex", exports.as_latex(result))
    return front.drawing(result, measure)


def in_table(
    study: Study, dataset: Dataset, whole: Drawing, forecast: bool, workers: Workers
) -> Shown:
    discovery, problem = study.discovery, Problem(study.model, dataset.train)
    assert discovery is not None
    search = partial(discover_table, discovery, problem, dataset.series, study.config.seed, workers)
    data = problem.model, problem.record, dataset.series
    content = discovered(
        study, data, "equations.npz", lambda: artifacts.pack_conclusion(search()), workers
    )
    fitted = Fitted(problem, None, artifacts.unpack_conclusion(content))
    scene = scene_of(study, dataset, fitted, forecast, workers)
    result, (_, *others) = of_fit(study, whole, scene, fitted, forecast, workers)
    by_residual = discovery.by_paper and discovery.breeding.error == "residual"
    measure = "residual" if by_residual else "distance from the solution"
    return Shown(result, [whole, of_front(result, measure, workers), *others])
