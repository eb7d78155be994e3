"""What a run shows of its fits: trajectories, scores, figures and the result."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.distill.conclude import Conclusion
from hode.core.dynamics.solve import Trajectory
from hode.core.fit.ensemble import Ensemble
from hode.core.fit.forecast import follow, mean_course, time_grid
from hode.core.fit.problem import Problem
from hode.core.pipeline.workers import Workers
from hode.core.report import figures, scores, tables
from hode.core.report.scene import Scene, true_course
from hode.core.selection.answer import describe_values
from hode.core.store.run import Run

_SIMULATED = "simulated.csv"


class Fitted(NamedTuple):
    problem: Problem
    ensemble: Ensemble
    conclusion: Conclusion | None


def write_data(study: Study, path: Trajectory, values: np.ndarray, run: Run) -> dict[str, Any]:
    assert study.truth is not None
    observed = [quantity.name for quantity in study.model.observed]
    run.write(_SIMULATED, tables.to_csv(path.times, dict(zip(observed, values.T, strict=True))))
    states = dict(zip(study.truth.model.states, path.states, strict=True))
    run.write("trajectories/truth.csv", tables.to_csv(path.times, states))
    return {"data": _SIMULATED, "rows": len(path.times), "observed": observed}


def draw_data(study: Study, dataset: Dataset, workers: Workers) -> None:
    assert study.truth is not None
    scene = Scene(study.name, study.model, dataset, true_course(study.truth, study.truth.times))
    _draw({"data": figures.data}, scene, workers)


def publish(
    study: Study, dataset: Dataset, fitted: Fitted, forecast: bool, workers: Workers
) -> dict[str, Any]:
    problem, ensemble, conclusion = fitted
    if forecast:
        times = time_grid(problem, dataset.validation.times, dataset.until)
    else:
        times = time_grid(problem, np.zeros(0), dataset.train.times[-1])
    solutions = [member.checked.solution for member in ensemble.members.values()]
    solutions += [conclusion.solution] if conclusion else []
    label = "Forecasting" if forecast else "Solving"
    courses = workers(label, partial(follow, problem, times), solutions)
    members = dict(zip(ensemble.members, courses, strict=False))
    scene = Scene(
        study.name,
        study.model,
        dataset,
        truth=true_course(study.truth, times) if study.truth else None,
        members=members,
        network=mean_course(list(members.values())),
        equations=courses[-1] if conclusion else None,
        losses={index: (m.steps, m.losses) for index, m in ensemble.members.items()},
    )
    for name, content in tables.trajectories(scene).items():
        workers.run.write(f"trajectories/{name}.csv", content)
    drawings = {"fit": figures.fit, "loss": figures.loss}
    drawings |= {"rates": figures.rates} if study.model.unknowns else {}
    _draw(drawings | ({"forecast": figures.forecast} if forecast else {}), scene, workers)

    if conclusion:
        result = dict(conclusion.answer)
    else:
        best = min(ensemble.members.values(), key=lambda member: np.prod(member.checked.noise))
        result = describe_values(problem, best.fit.theta)
    result["hidden"] = list(study.model.hidden_states)
    result["scores"] = scores.against_data(scene, forecast) | result.get("scores", {})
    result["members"] = [
        {"index": index, "dropped": ensemble.dropped[index]}
        if index in ensemble.dropped
        else {"index": index, "train_rmse": ensemble.members[index].checked.rmse}
        for index in sorted({*ensemble.members, *ensemble.dropped})
    ]
    if forecast:
        result["forecast"] = scores.forecast_summary(scene)
    if scene.truth:
        result["truth"] = scores.against_truth(scene)
    return result


def _draw(drawings: dict[str, Callable[[Scene], bytes]], scene: Scene, workers: Workers) -> None:
    # Matplotlib is not safe across threads, so the figures are one task.
    def draw_all(_: None) -> None:
        for name, draw in drawings.items():
            workers.run.write(f"figures/{name}.png", draw(scene))

    workers("Drawing", draw_all, [None])
