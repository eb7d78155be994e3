"""What a run shows of its fits: trajectories, scores, figures, exports and the report."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset, with_window
from hode.core.data.points import Points
from hode.core.pipeline.inputs import Source
from hode.core.pipeline.scenes import Fitted, with_equations
from hode.core.pipeline.workers import Workers
from hode.core.report import exports, page, scores, tables
from hode.core.report.figures import coefficients, courses, experiments
from hode.core.report.figures.plate import Drawing, Plate
from hode.core.report.recovery import recovery
from hode.core.report.scene import Scene
from hode.core.report.truth import true_course, true_laws
from hode.core.selection.answer import describe_values


class Shown(NamedTuple):
    result: dict[str, Any]
    drawings: list[Drawing]


def of_data(study: Study, dataset: Dataset) -> Drawing:
    """The whole record, and the truth behind it."""
    model, truth, whole, course = study.model, study.truth, dataset.whole, None
    if len(whole.experiments) > 1:
        return experiments.of_data(Scene(model, dataset))
    if truth:
        times = np.union1d(np.linspace(whole.starts[0], whole.ends[0], 1000), truth.times)
        course = true_course(model, truth, Points.of(whole.experiments, [times]))
    uncut = with_window(study, dataset, (), dataset.train.ends[0])
    return courses.of_data(Scene(model, uncut, course))


def draw_ahead(scene: Scene, forecast: bool, workers: Workers) -> None:
    """The figures that the equations will not change."""
    drawings = [*courses.of_fit(scene), *(courses.of_forecast(scene) if forecast else ())]
    workers.easel.start(drawing for drawing in drawings if drawing.name in courses.OF_NETWORKS)


def of_fit(
    study: Study, whole: Drawing, scene: Scene, fitted: Fitted, forecast: bool, workers: Workers
) -> Shown:
    """`whole` is the figure of the data, and `scene` still lacks the equations."""
    (problem, _, conclusion), scene = fitted, with_equations(scene, fitted, workers)
    result = _describe(study, scene, fitted)
    result["scores"] = scores.against_data(scene, forecast) | result.get("scores", {})
    drawings = [whole, *courses.of_fit(scene), *experiments.of_fit(scene)]
    files = {f"trajectories/{name}.csv": csv for name, csv in tables.trajectories(scene).items()}
    if forecast:
        result["forecast"] = scores.forecast_summary(scene)
        drawings += courses.of_forecast(scene)
    if "experiments" in result:
        result["experiments"] = scores.of_experiments(scene, result["experiments"])
        files["experiments.csv"] = tables.experiments(result)
    if conclusion:
        files["equations.tex"] = exports.as_latex(result)
        files["equations.py"] = exports.as_script(problem, conclusion.solution, result, scene.even)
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
    facts |= {key: shown.result[key] for key in ("engine", "solver") if key in shown.result}
    facts["data"] = "made from the truth section"
    for label, (name, content) in zip(("data", "validation"), inputs.files.items(), strict=False):
        facts[label] = f"{name}, SHA-256 {sha256(content).hexdigest()}"
    report = page.report(study.name, shown.result, plates, run.manifest, facts, inputs.config)
    run.write("report.html", report)


def _describe(study: Study, scene: Scene, fitted: Fitted) -> dict[str, Any]:
    problem, ensemble, conclusion = fitted
    result = dict(conclusion.answer) if conclusion else {}
    if ensemble and not conclusion:
        result = describe_values(problem, ensemble.members[fitted.closest].fit)
    result |= {"method": study.config.method, "hidden": list(study.model.hidden_states)}
    if ensemble:
        result["fixed"] = dict(study.model.fixed)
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
    plates = {}
    with workers.step("Drawing", len(drawings)) as advance:
        for plate in workers.easel.plates(drawings):
            workers.run.write(f"figures/{plate.name}.png", plate.png)
            workers.run.write(f"figures/{plate.name}.pdf", plate.pdf)
            plates[plate.name] = plate
            advance(1.0)
    return [plates[drawing.name] for drawing in drawings]
