"""What each command computes. This is where JAX is first imported."""

from contextlib import closing
from typing import Any

import jax
import scipy.linalg  # noqa: F401 - loads the BLAS that JAX calls, so that its threads can be limited
from threadpoolctl import threadpool_limits

from hode.core.fit.problem import Problem
from hode.core.pipeline import outputs, simulation
from hode.core.pipeline.discovery import in_table
from hode.core.pipeline.fields import in_field
from hode.core.pipeline.inputs import FieldInputs, Inputs
from hode.core.pipeline.pysr.engine import PySR
from hode.core.pipeline.scenes import Fitted
from hode.core.pipeline.stages import Stages
from hode.core.pipeline.sweep import sweep_ranges
from hode.core.pipeline.workers import Workers
from hode.core.store.files import compilation_cache

_CACHE_BYTES = 10**9


def compute(command: str, inputs: Inputs | FieldInputs, workers: Workers) -> dict[str, Any]:
    _enable_cache(workers)
    # Tasks already fill the cores, and one thread also fixes the order of every sum.
    with threadpool_limits(1):
        with closing(PySR(inputs.study.config.distill.pysr, workers)) as pysr:
            if isinstance(inputs, FieldInputs):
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
    if study.discovery:
        return in_table(study, dataset, command != "discover", workers)
    stages = Stages(study.config, Problem(study.model, dataset.train), pysr, workers)
    distill = command not in ("train", "ensemble")
    ensemble = stages.ensemble(1 if command == "train" else study.config.ensemble.members, distill)
    fitted = Fitted(stages.problem, ensemble, stages.distill(ensemble) if distill else None)
    return outputs.of_fit(study, dataset, fitted, command in ("extrapolate", "run"), workers)


def _enable_cache(workers: Workers) -> None:
    try:
        jax.config.update("jax_compilation_cache_dir", str(compilation_cache()))
    except OSError as error:
        workers.warn(f"compiled code will not be cached: {error}")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # A size limit also makes JAX lock the cache, so processes never read each other's half files.
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
