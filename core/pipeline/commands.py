"""What each command computes. This is where JAX is first imported."""

from contextlib import closing
from typing import Any

from hode.core.fit.problem import Problem
from hode.core.pipeline import outputs, simulation
from hode.core.pipeline.inputs import FieldInputs, Inputs
from hode.core.pipeline.pysr.engine import PySR
from hode.core.pipeline.scenes import Fitted, scene_of
from hode.core.pipeline.setup import prepare
from hode.core.pipeline.stages import Stages
from hode.core.pipeline.sweep import sweep_ranges
from hode.core.pipeline.workers import Workers


def compute(command: str, inputs: Inputs | FieldInputs, workers: Workers) -> dict[str, Any]:
    """Discovery is imported only by the commands that pay for it."""
    if cause := prepare():
        workers.warn(f"compiled code will not be cached: {cause}")
    with closing(PySR(inputs.study.config.distill.pysr, workers)) as pysr:
        if isinstance(inputs, FieldInputs):
            from hode.core.pipeline.fields import in_field

            shown = in_field(command, inputs, workers)
        elif command == "simulate":
            shown = _simulate(inputs, workers)
        elif command == "sweep-ranges":
            shown = sweep_ranges(inputs, pysr, workers)
        else:
            shown = _fit(command, inputs, pysr, workers)
    outputs.publish(inputs, shown, workers)
    return shown.result


def _simulate(inputs: Inputs, workers: Workers) -> outputs.Shown:
    study = inputs.study
    assert study.truth is not None
    dataset = simulation.simulated(study, workers, to_fit=False)
    observed = [quantity.name for quantity in study.model.observed]
    result = {"data": simulation.FILE, "rows": len(study.truth.times), "observed": observed}
    return outputs.Shown(result, [outputs.of_data(study, dataset)])


def _fit(command: str, inputs: Inputs, pysr: PySR, workers: Workers) -> outputs.Shown:
    study = inputs.study
    dataset = simulation.simulated(study, workers) if inputs.table is None else inputs.dataset
    whole, forecast = outputs.of_data(study, dataset), command in ("extrapolate", "run")
    workers.easel.start([whole])
    if study.discovery:
        from hode.core.pipeline.discovery import in_table

        return in_table(study, dataset, whole, forecast, workers)
    size = 1 if command == "train" else study.config.ensemble.members
    distill = command not in ("train", "ensemble")
    stages = Stages(study.config, Problem(study.model, dataset.train), size, pysr, workers)
    ensemble = stages.ensemble(distill)
    fitted = Fitted(stages.problem, ensemble, None)
    scene = scene_of(study, dataset, fitted, forecast, workers)
    if distill:
        outputs.draw_ahead(scene, forecast, workers)
        fitted = fitted._replace(conclusion=stages.distill(ensemble))
    return outputs.of_fit(study, whole, scene, fitted, forecast, workers)
