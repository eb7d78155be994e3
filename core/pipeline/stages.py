"""The stages in order. Each is computed, or taken from an earlier run that had the same inputs."""

from functools import partial
from typing import Any

import jax
import scipy.linalg  # noqa: F401 - loads the BLAS that JAX calls, so that its threads can be limited
from threadpoolctl import threadpool_limits

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset, from_arrays
from hode.core.distill.conclude import Conclusion, distill
from hode.core.dynamics.synthetic import simulate
from hode.core.errors import ComputationError
from hode.core.fit.ensemble import Ensemble, gather
from hode.core.fit.problem import Problem
from hode.core.fit.train import Member, Settings, train
from hode.core.pipeline import artifacts, outputs
from hode.core.pipeline.inputs import Inputs
from hode.core.pipeline.provenance import digest, versions
from hode.core.pipeline.workers import Workers
from hode.core.propose import operon
from hode.core.store.files import compilation_cache

_CACHE_BYTES = 10**9
_EQUATIONS = "equations.npz"


def run_through(command: str, inputs: Inputs, fresh: bool, workers: Workers) -> dict[str, Any]:
    _enable_cache(workers)
    study, dataset = inputs.study, inputs.dataset
    # Tasks already fill the cores, and one thread also fixes the order of every sum.
    with threadpool_limits(1):
        if inputs.table is None or command == "simulate":
            dataset, made = _simulate(study, workers, must_be_fittable=command != "simulate")
            if command == "simulate":
                outputs.draw_data(study, dataset, workers)
                return made
        stages = _Stages(study, Problem(study.model, dataset.train), fresh, workers)
        ensemble = stages.ensemble(1 if command == "train" else study.config.ensemble.members)
        conclusion = None if command in ("train", "ensemble") else stages.distill(ensemble)
        forecast = command in ("extrapolate", "run")
        fitted = outputs.Fitted(stages.problem, ensemble, conclusion)
        return outputs.publish(study, dataset, fitted, forecast, workers)


def _enable_cache(workers: Workers) -> None:
    try:
        jax.config.update("jax_compilation_cache_dir", str(compilation_cache()))
    except OSError as error:
        workers.warn(f"compiled code will not be cached: {error}")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # A size limit also makes JAX lock the cache, so processes never read each other's half files.
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)


def _simulate(study: Study, workers: Workers, must_be_fittable: bool) -> tuple[Dataset, dict]:
    assert study.truth is not None
    work = partial(simulate, study.truth)
    [(path, values)] = workers("Simulating", work, [study.config.seed])
    if must_be_fittable and study.model.noise == "lognormal" and (values <= 0).any():
        cause = "it must be normal here, since the truth with its noise is not always positive"
        raise study.document.error(("model", "noise"), cause)
    made = outputs.write_data(study, path, values, workers.run)
    return from_arrays(study, path.times, values), made


class _Stages:
    def __init__(self, study: Study, problem: Problem, fresh: bool, workers: Workers) -> None:
        self.config, self.problem, self.fresh, self.workers = study.config, problem, fresh, workers
        section, record = self.config.train, problem.record
        self.settings = Settings(tuple(section.hidden), section.penalty, section.iterations)
        data = record.start, record.times, record.values
        self.key = digest(versions(), problem.model, *data, self.settings, self.config.seed)

    def ensemble(self, size: int) -> Ensemble:
        stored = {index: self._recall(self._member_file(index), self.key) for index in range(size)}
        missing = [index for index, content in stored.items() if content is None]
        if len(missing) < size:
            self.workers.note(f"Reusing {size - len(missing)} of {size} members from earlier runs")
        trained = dict(zip(missing, self.workers("Training", self._train, missing), strict=True))
        # Fresh members also pass through their files, so that reuse cannot change a result.
        contents = [stored[index] or trained[index] for index in range(size)]
        ensemble = gather(
            self.problem, [artifacts.unpack_member(self.problem, c) for c in contents]
        )
        for index, reason in ensemble.dropped.items():
            self.workers.warn(f"member {index} is left out: {reason}")
        return ensemble

    def distill(self, ensemble: Ensemble) -> Conclusion:
        key = digest(self.key, self.config.ensemble, self.config.distill)
        if content := self._recall(_EQUATIONS, key):
            self.workers.note("Reusing the equations from an earlier run")
            return artifacts.unpack_conclusion(content)
        if self.problem.model.unknowns and not operon.available():
            self.workers.warn(
                "Operon has no build for this platform; only the token library proposes"
            )
        rounds, seed = self.config.distill.rounds, self.config.seed
        content = artifacts.pack_conclusion(
            distill(self.problem, ensemble, rounds, seed, self.workers)
        )
        self.workers.run.keep(_EQUATIONS, key, content)
        return artifacts.unpack_conclusion(content)

    def _train(self, index: int) -> bytes:
        outcome: Member | str
        try:
            outcome = train(self.problem, self.settings, self.config.seed, index)
        except ComputationError as error:
            outcome = str(error)
        content = artifacts.pack_member(outcome)
        self.workers.run.keep(self._member_file(index), self.key, content)
        return content

    def _recall(self, name: str, key: str) -> bytes | None:
        return None if self.fresh else self.workers.run.recall(name, key)

    @staticmethod
    def _member_file(index: int) -> str:
        return f"members/{index:03d}.npz"
