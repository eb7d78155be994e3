"""What a run shows of its fits: trajectories, scores, figures, exports and the report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset, with_window
from hode.core.dynamics import system
from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import read_back
from hode.core.fit.bands import Bands, bands_of
from hode.core.fit.ensemble import Ensemble
from hode.core.fit.forecast import Course, even_times, follow, mean_course
from hode.core.fit.problem import Problem
from hode.core.fit.trajectory import Solution
from hode.core.pipeline.inputs import Source
from hode.core.pipeline.workers import Workers
from hode.core.report import exports, page, scores, tables
from hode.core.report.figures import coefficients, courses
from hode.core.report.figures.plate import Drawing, Plate, render
from hode.core.report.recovery import recovery
from hode.core.report.scene import Scene
from hode.core.report.truth import true_course, true_laws
from hode.core.selection.answer import Conclusion, describe_values


class Fitted(NamedTuple):
    problem: Problem
    ensemble: Ensemble
    conclusion: Conclusion | None


class Shown(NamedTuple):
    result: dict[str, Any]
    drawings: list[Drawing]


def of_data(study: Study, dataset: Dataset) -> Drawing:
    """The whole record, and the truth behind it."""
    model, truth, course = study.model, study.truth, None
    if truth:
        ends = dataset.train.start, dataset.whole.times[-1]
        course = true_course(model, truth, np.union1d(np.linspace(*ends, 1000), truth.times))
    uncut = with_window(study, dataset, (), dataset.train.times[-1])
    return courses.of_data(Scene(model, uncut, course))


def of_fit(
    study: Study, dataset: Dataset, fitted: Fitted, forecast: bool, workers: Workers
) -> Shown:
    problem, _, conclusion = fitted
    even = even_times(problem, dataset.until if forecast else dataset.train.times[-1])
    times = np.union1d(
        even, [*dataset.train.times, *(dataset.validation.times if forecast else ())]
    )
    scene = _scene(study, dataset, fitted, times, workers)
    result = _describe(study, scene, fitted)
    result["scores"] = scores.against_data(scene, forecast) | result.get("scores", {})
    drawings = [of_data(study, dataset), *courses.of_fit(scene)]
    files = {f"trajectories/{name}.csv": csv for name, csv in tables.trajectories(scene).items()}
    if forecast:
        result["forecast"] = scores.forecast_summary(scene)
        drawings += courses.of_forecast(scene)
    if conclusion:
        files["equations.tex"] = exports.as_latex(result)
        files["equations.py"] = exports.as_script(problem, conclusion.solution, result, even)
    if "per_member" in result:
        files["coefficients.csv"] = tables.coefficients(result["per_member"])
        laws = true_laws(study.model, study.truth) if study.truth else {}
        drawings.append(coefficients.drawing(scene, result["per_member"], laws))
    for name, content in files.items():
        workers.run.write(name, content)
    return Shown(result, drawings)


def publish(inputs: Source, shown: Shown, workers: Workers) -> None:
    study, run = inputs.study, workers.run
    plates = _draw(shown.drawings, workers)
    facts = {"run": run.path.name, "method": study.config.method}
    facts |= {"engine": shown.result["engine"]} if "engine" in shown.result else {}
    if inputs.table is None:
        facts["data"] = "made from the truth section"
    else:
        facts["data"] = f"{inputs.copy}, SHA-256 {sha256(inputs.table).hexdigest()}"
    config = study.resolved(inputs.copy)
    run.write(
        "report.html", page.report(study.name, shown.result, plates, run.manifest, facts, config)
    )


def bands_along(
    problem: Problem, draws: Sequence[Solution], times: np.ndarray, workers: Workers
) -> Bands | None:
    solved = workers("Solving plausible models", partial(follow, problem, times), draws)
    return bands_of(solved) if solved else None


def _scene(
    study: Study, dataset: Dataset, fitted: Fitted, times: np.ndarray, workers: Workers
) -> Scene:
    problem, ensemble, conclusion = fitted
    solutions = [member.checked.solution for member in ensemble.members.values()]
    solutions += [conclusion.solution] if conclusion else []
    solved = workers("Solving", partial(follow, problem, times), solutions)
    members = dict(zip(ensemble.members, solved, strict=False))
    equations = solved[-1] if conclusion else None
    if not (conclusion or study.model.unknowns):
        equations = members[_closest(ensemble)]
    first, window = next(iter(ensemble.members.values())), times <= dataset.train.times[-1]
    scene = Scene(
        study.model,
        dataset,
        truth=true_course(study.model, study.truth, times) if study.truth else None,
        members=members,
        untrained=follow(problem, times[window], first.untrained),
        network=mean_course(list(members.values())),
        equations=equations,
        bands=bands_along(problem, conclusion.draws, times, workers) if conclusion else None,
        losses={index: (m.steps, m.losses) for index, m in ensemble.members.items()},
        adam_steps=study.config.train.adam_steps,
    )
    if conclusion and "fronts" in conclusion.answer:
        return replace(scene, regressed=_regressed(scene, conclusion))
    return scene


def _closest(ensemble: Ensemble) -> int:
    return min(ensemble.members, key=lambda i: np.prod(ensemble.members[i].checked.noise))


def _regressed(scene: Scene, conclusion: Conclusion) -> Course:
    model, mean = scene.model, scene.network
    assert mean is not None
    states = np.array([mean.series[state] for state in model.states])
    values = system.arguments(model, conclusion.solution.fit.theta, mean.times, states)
    arguments, ones = dict(zip(model.argument_names, values, strict=True)), np.ones(len(mean.times))
    laws = conclusion.answer["unknowns"].items()
    return Course(mean.times, {u: evaluate(read_back(text), arguments) * ones for u, text in laws})


def _describe(study: Study, scene: Scene, fitted: Fitted) -> dict[str, Any]:
    problem, ensemble, conclusion = fitted
    if conclusion:
        result = dict(conclusion.answer)
    else:
        result = describe_values(problem, ensemble.members[_closest(ensemble)].fit.theta)
    result["method"], result["fixed"] = study.config.method, dict(study.model.fixed)
    result["hidden"] = list(study.model.hidden_states)
    result["members"] = [
        {"index": index, "dropped": ensemble.dropped[index]}
        if index in ensemble.dropped
        else {"index": index, "train_rmse": ensemble.members[index].checked.rmse}
        for index in sorted({*ensemble.members, *ensemble.dropped})
    ]
    if study.truth and scene.truth:
        result["truth"] = scores.against_truth(scene)
        if conclusion:
            result["truth"] |= recovery(study.truth, result, scene.truth)
    return result


def _draw(drawings: Sequence[Drawing], workers: Workers) -> list[Plate]:
    def draw(drawing: Drawing) -> Plate:
        plate = render(drawing)
        workers.run.write(f"figures/{plate.name}.png", plate.png)
        workers.run.write(f"figures/{plate.name}.pdf", plate.pdf)
        return plate

    return replace(workers, jobs=1)("Drawing", draw, drawings)  # Matplotlib is not thread-safe
