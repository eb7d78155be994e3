"""`discover` on a table: the stage, and what its run shows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.discover.odes import discover_table, with_inputs
from hode.core.fit.forecast import even_times, follow
from hode.core.fit.problem import Problem
from hode.core.pipeline import artifacts
from hode.core.pipeline.outputs import Shown, bands_along, of_data
from hode.core.pipeline.provenance import code, digest, versions
from hode.core.pipeline.workers import Workers
from hode.core.report import exports, scores, tables
from hode.core.report.figures import courses, front
from hode.core.report.figures.plate import Drawing
from hode.core.report.recovery import recovery
from hode.core.report.scene import Scene
from hode.core.report.truth import true_course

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
    study: Study, data: list[np.ndarray], name: str, compute: Callable[[], bytes], workers: Workers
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


def in_table(study: Study, dataset: Dataset, forecast: bool, workers: Workers) -> Shown:
    discovery, train = study.discovery, dataset.train
    assert discovery is not None
    problem = Problem(with_inputs(discovery, study.model, dataset.given), train)
    search = partial(discover_table, discovery, problem, dataset.given, study.config.seed, workers)
    data = [train.times, train.values, *(part for own in dataset.given.values() for part in own)]
    content = discovered(
        study, data, "equations.npz", lambda: artifacts.pack_conclusion(search()), workers
    )
    solution, result, draws = artifacts.unpack_conclusion(content)

    even = even_times(problem, dataset.until if forecast else train.times[-1])
    times = np.union1d(even, [*train.times, *(dataset.validation.times if forecast else ())])
    [course] = workers("Solving", partial(follow, problem, times), [solution])
    truth = true_course(study.model, study.truth, times) if study.truth else None
    bands = bands_along(problem, draws, times, workers)
    scene = Scene(study.model, dataset, truth, equations=course, bands=bands)
    result |= {"method": study.config.method, "hidden": list(study.model.hidden_states)}
    result["scores"] = scores.against_data(scene, forecast) | result["scores"]
    if study.truth and truth:
        result["truth"] = scores.against_truth(scene) | recovery(study.truth, result, truth)
    by_residual = discovery.by_paper and discovery.breeding.error == "residual"
    drawings = [
        of_data(study, dataset),
        of_front(result, "residual" if by_residual else "distance from the solution", workers),
        courses.of_equations(scene),
    ]
    if forecast:
        result["forecast"] = scores.forecast_summary(scene)
        drawings += courses.of_forecast(scene)
    for name, table in tables.trajectories(scene).items():
        workers.run.write(f"trajectories/{name}.csv", table)
    workers.run.write("equations.py", exports.as_script(problem, solution, result, even))
    return Shown(result, drawings)
