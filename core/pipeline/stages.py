"""The stages of one fit. Each is computed, or taken from an earlier run with the same inputs."""

from collections.abc import Callable
from functools import partial

from hode.core.config.schema import Config
from hode.core.distill.conclude import Plan, distill
from hode.core.dynamics.network import Architecture
from hode.core.errors import ComputationError
from hode.core.fit.ensemble import Ensemble, gather
from hode.core.fit.member import Member
from hode.core.fit.problem import Problem
from hode.core.fit.train import Settings, train
from hode.core.pipeline import artifacts
from hode.core.pipeline.provenance import code, digest, versions
from hode.core.pipeline.pysr.engine import PySR
from hode.core.pipeline.workers import Workers
from hode.core.propose import operon
from hode.core.selection.answer import Conclusion

# The code that each stage's result depends on.
_TRAINING = (
    "expression",
    "dynamics",
    "fit",
    "config/model",
    "data/record",
    "data/roughness",
    "data/signal",
    "pipeline/artifacts",
    "pipeline/stages",
)
_DISTILLING = ("propose", "selection", "distill", "pipeline/pysr")


class Stages:
    def __init__(
        self, config: Config, problem: Problem, pysr: PySR, workers: Workers, folder: str = ""
    ) -> None:
        """`folder` is where in the run directory their files go."""
        self.config, self.problem, self.workers, self.folder = config, problem, workers, folder
        wanted = config.distill.engine == "pysr" and problem.model.unknowns
        self.pysr = pysr if wanted else None
        self.architecture = Architecture(
            tuple(config.train.hidden or ()), config.train.activation, config.method != "paper"
        )
        self.key = digest(
            versions(), code(*_TRAINING), problem.model, problem.record, config.train, config.seed
        )

    def ensemble(self, size: int, to_distill: bool) -> Ensemble:
        stored = {i: self.workers.run.recall(*self._member_file(i)) for i in range(size)}
        missing = [index for index, content in stored.items() if content is None]
        if len(missing) < size:
            self.workers.note(f"Reusing {size - len(missing)} of {size} members from earlier runs")
        if missing and to_distill and self.pysr:
            self.pysr.start()  # if it cannot, that is known before the training
        trained = self.workers("Training", partial(self._train, self._trainer()), missing)
        stored |= dict(zip(missing, trained, strict=True))
        # Fresh members also pass through their files, so that reuse cannot change a result.
        unpack = partial(artifacts.unpack_member, self.problem, self.architecture)
        outcomes = [unpack(content) for content in stored.values() if content]
        ensemble = gather(self.problem, outcomes, choosy=self.config.method != "paper")
        # That some starts of a parameter fit go astray is no news.
        for index, reason in ensemble.dropped.items() if self.problem.model.unknowns else ():
            self.workers.warn(f"member {index} is left out: {reason}")
        return ensemble

    def distill(self, ensemble: Ensemble) -> Conclusion:
        config, run, name = self.config, self.workers.run, f"{self.folder}equations.npz"
        settings = config.ensemble, config.distill, self.pysr and self.pysr.version
        key = digest(self.key, code(*_DISTILLING), *settings)
        if content := run.recall(name, key):
            self.workers.note("Reusing the equations from an earlier run")
        else:
            content = artifacts.pack_conclusion(self._conclude(ensemble))
            run.keep(name, key, content)
        return artifacts.unpack_conclusion(content)

    def _conclude(self, ensemble: Ensemble) -> Conclusion:
        config, section, pysr = self.config, self.config.distill, self.pysr
        if self.problem.model.unknowns and not (pysr or operon.available()):
            cause = "Operon has no build for this platform; only the token library proposes"
            self.workers.warn(cause)
        plan = Plan(config.method != "paper", pysr, section.rounds, section.per_member, config.seed)
        before = pysr.cut_short if pysr else 0
        conclusion = distill(self.problem, ensemble, plan, self.workers)
        if self.problem.model.unknowns:
            conclusion.answer["engine"] = section.engine
        if pysr:
            stopped = pysr.cut_short - before
            conclusion.answer["pysr"] = {"version": pysr.version, "stopped_by_time_limit": stopped}
        return conclusion

    def _trainer(self) -> Callable[[int], Member]:
        section = self.config.train.model_dump(exclude={"hidden", "activation"}, exclude_none=True)
        if self.config.method == "default":
            settings = Settings(self.architecture, **section)
            return partial(train, self.problem, settings, self.config.seed)
        # Only this method pays for importing optax.
        from hode.core.fit.recipe import Recipe, train_by_recipe

        recipe = Recipe(self.architecture, **section)
        return partial(train_by_recipe, self.problem, recipe, self.config.seed)

    def _train(self, trainer: Callable[[int], Member], index: int) -> bytes:
        outcome: Member | str
        try:
            outcome = trainer(index)
        except ComputationError as error:
            outcome = str(error)
        content = artifacts.pack_member(outcome)
        self.workers.run.keep(*self._member_file(index), content)
        return content

    def _member_file(self, index: int) -> tuple[str, str]:
        return f"{self.folder}members/{index:03d}.npz", digest(self.key, index)
