"""The stages of one fit. Each is computed, or taken from an earlier run with the same inputs."""

import operator
from collections.abc import Sequence
from functools import cached_property, partial

from hode.core.analysis.conclusion import Conclusion
from hode.core.config.load import Study
from hode.core.errors import ComputationError
from hode.core.findings.fit import PySRUse
from hode.core.inference.ensemble import Ensemble
from hode.core.inference.problem import Problem
from hode.core.pipeline import artifacts
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.job import Job
from hode.core.pipeline.provenance import code, digest, versions
from hode.core.pipeline.pysr.engine import PySR
from hode.core.propose import operon
from hode.core.store.manifest import EQUATIONS, member_file

# The code that each stage's result depends on.
TRAINING_CODE = (
    *("expression", "model", "data", "solvers", "smoothing", "inference", "methods", "papers"),
    *("pipeline/artifacts", "pipeline/job"),
)
SEARCH_CODE = ("findings", "laws", "propose", "search", "analysis", "pipeline/pysr")


class Stages:
    """The ensemble of `size` members, and its equations. Their files go below `folder`."""

    def __init__(
        self,
        study: Study,
        problem: Problem,
        size: int,
        pysr: PySR,
        executor: Executor,
        folder: str = "",
    ) -> None:
        config = study.config
        self.problem, self.size, self.executor, self.folder = problem, size, executor, folder
        self.job = Job(config, problem, study.source.candidates)
        self.pysr = pysr if config.distill.engine == "pysr" and problem.model.unknowns else None
        settings = config.method, config.train, config.seed
        self.key = digest(versions(), code(*TRAINING_CODE), problem.model, problem.record, settings)

    @cached_property
    def members(self) -> dict[int, bytes]:
        """The files of the members that are there so far."""
        stored = {i: self.executor.run.recall(*self._member_file(i)) for i in range(self.size)}
        found = {index: content for index, content in stored.items() if content}
        if found:
            self.executor.note(f"Reusing {len(found)} of {self.size} members from earlier runs")
        return found

    @cached_property
    def equations(self) -> bytes | str | None:
        """The file of the equations if it is there, or why there can be none."""
        if content := self.executor.run.recall(*self._equations_file):
            self.executor.note("Reusing the equations from an earlier run")
        return content

    def ensemble(self, to_distill: bool) -> Ensemble:
        """Return the ensemble, after training the members that are missing."""
        train_all([self], to_distill, self.executor)
        ensemble = self.job.ensemble(list(map(artifacts.unpack, self.in_order())))
        if self.problem.model.unknowns:  # that some starts of a parameter fit go astray is no news
            for index, reason in ensemble.dropped.items():
                self.executor.warn(f"member {index} is left out: {reason}")
        return ensemble

    def distill(self, ensemble: Ensemble) -> Conclusion:
        """Return the conclusion. A fresh one also passes its file, so reuse changes nothing."""
        if self.equations is None:
            self.keep_equations(artifacts.pack_conclusion(self._conclude(ensemble)))
        if not isinstance(self.equations, bytes):
            raise ComputationError(self.equations)
        return artifacts.unpack_conclusion(self.equations)

    def missing(self, to_distill: bool) -> list[int]:
        """Return the indices of the members that are yet to be trained."""
        missing = [index for index in range(self.size) if index not in self.members]
        if missing and to_distill and self.pysr:
            self.pysr.start()  # if it cannot, that is known before the training
        return missing

    def in_order(self) -> list[bytes]:
        """Return the files of all members."""
        return [self.members[index] for index in range(self.size)]

    def keep_member(self, index: int, content: bytes) -> None:
        """Store a member's file."""
        self.executor.run.keep(*self._member_file(index), content)
        self.members[index] = content

    def keep_equations(self, outcome: bytes | str) -> None:
        """Store the file of the equations, or remember why there is none."""
        if isinstance(outcome, bytes):
            self.executor.run.keep(*self._equations_file, outcome)
        self.equations = outcome

    def _conclude(self, ensemble: Ensemble) -> Conclusion:
        """Distill in this process, with whichever engine the config names."""
        pysr, before = self.pysr, self.pysr.cut_short if self.pysr else 0
        if self.problem.model.unknowns and not (pysr or operon.available()):
            cause = "Operon has no build for this platform; only the token library proposes"
            self.executor.warn(cause)
        conclusion = self.job.conclusion(ensemble, pysr, self.executor)
        if not pysr:
            return conclusion
        use = PySRUse(version=pysr.version, stopped_by_time_limit=pysr.cut_short - before)
        return conclusion.with_findings(pysr=use)

    def _member_file(self, index: int) -> tuple[str, str]:
        """Return the name of a member's file, and its key for reuse."""
        return self.folder + member_file(index), digest(self.key, index)

    @cached_property
    def _equations_file(self) -> tuple[str, str]:
        """The name of the file of the equations, and its key for reuse."""
        job, engine = self.job, self.pysr and self.pysr.version
        settings = self.size, job.config.distill, dict(job.candidates), engine
        return self.folder + EQUATIONS, digest(self.key, code(*SEARCH_CODE), *settings)


def train_all(fits: Sequence[Stages], to_distill: bool, executor: Executor) -> None:
    """Train every missing member of these fits. In a parameter fit, member 0 leads the others."""
    wanted = [(one, index) for one in fits for index in one.missing(to_distill)]
    later = [(one, index) for one, index in wanted if index and not one.problem.model.unknowns]
    _train("Training", [pair for pair in wanted if pair not in later], executor)
    _train("Training from other starts", later, executor, led=True)


def _train(
    label: str, wanted: Sequence[tuple[Stages, int]], executor: Executor, led: bool = False
) -> None:
    """Train these members, and keep each as soon as it is there."""

    def keep(number: int, content: bytes) -> None:
        one, index = wanted[number]
        one.keep_member(index, content)

    tasks = [partial(one.job.member, k, one.members[0] if led else None) for one, k in wanted]
    executor(label, operator.call, tasks, portable=True, keep=keep)


def distill_all(fits: Sequence[Stages], executor: Executor) -> None:
    """Distill these fits side by side. PySR stays with this process, which has started it."""
    wanted = [one for one in fits if not one.pysr and one.equations is None]

    def keep(number: int, outcome: bytes | str) -> None:
        wanted[number].keep_equations(outcome)

    tasks = [partial(one.job.equations, one.in_order()) for one in wanted]
    executor("Distilling", operator.call, tasks, portable=True, keep=keep)
