"""One fit's members and equations as tasks that need no run directory, and so can go anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hode.core.analysis.conclusion import Conclusion
from hode.core.config.schema import Config
from hode.core.errors import ComputationError
from hode.core.inference.ensemble import Ensemble, gather
from hode.core.inference.member import Member
from hode.core.inference.problem import Problem
from hode.core.methods.default import DEFAULT
from hode.core.methods.distill import DistillSettings, distill
from hode.core.methods.method import Method
from hode.core.pipeline import artifacts
from hode.core.propose.from_user import Candidates
from hode.core.propose.front import Engine
from hode.core.solvers.network import Architecture
from hode.core.tasks import Tasks, in_turn


@dataclass(frozen=True)
class Job:
    """A problem, with the settings that it is solved by."""

    config: Config
    problem: Problem
    candidates: Candidates

    def __reduce__(self) -> tuple:
        """Pickle without what is cached."""
        return Job, (self.config, self.problem, self.candidates)

    @property
    def method(self) -> Method:
        """The parts that the config chose."""
        if self.config.method == "default":
            return DEFAULT
        from hode.core.papers.published import METHODS  # it imports the solvers of fields

        return METHODS[self.config.method]

    @cached_property
    def prepared(self) -> Problem:
        """The problem as the method sees it."""
        return self.method.prepare(self.problem, self.candidates)

    @cached_property
    def trained_on(self) -> Problem:
        """The problem that the members see."""
        return self.method.thin(self.prepared)

    @property
    def architecture(self) -> Architecture:
        """The shape of the members' networks."""
        section, normalised = self.config.train, self.method.normalised_networks
        return Architecture(tuple(section.hidden or ()), section.activation, normalised)

    def member(self, index: int, first: bytes | None = None) -> bytes:
        """Train one member, and return its file. `first` is that of member 0, for it to follow."""
        problem, architecture = self.trained_on, self.architecture
        lead = artifacts.member_of(problem, architecture, artifacts.unpack(first)) if first else ""
        settings = self.config.train.model_dump(exclude={"hidden", "activation"}, exclude_none=True)
        outcome: Member | str
        try:
            outcome = self.method.train(
                problem,
                architecture,
                settings,
                self.config.seed,
                index,
                None if isinstance(lead, str) else lead,
            )
        except ComputationError as error:
            outcome = str(error)
        return artifacts.pack_member(outcome)

    def ensemble(self, members: Sequence[artifacts.Arrays]) -> Ensemble:
        """Return the ensemble of stored members. Fresh ones too, so that reuse changes nothing."""
        outcomes = [artifacts.member_of(self.trained_on, self.architecture, m) for m in members]
        return gather(self.trained_on, outcomes, self.method.drop_poor_members)

    def conclusion(self, ensemble: Ensemble, pysr: Engine | None, tasks: Tasks) -> Conclusion:
        """Distill the ensemble."""
        section, seed = self.config.distill, self.config.seed
        settings = DistillSettings(
            pysr, section.rounds, section.per_member, seed, self.candidates, section.time_limit
        )
        conclusion = distill(self.method, self.prepared, ensemble, settings, tasks)
        if self.problem.model.unknowns:
            return conclusion.with_findings(engine=section.engine)
        return conclusion

    def equations(self, members: Sequence[bytes]) -> bytes | str:
        """Return the file of the equations by the native engine, or why there are none."""
        try:
            ensemble = self.ensemble(list(map(artifacts.unpack, members)))
            return artifacts.pack_conclusion(self.conclusion(ensemble, None, in_turn))
        except ComputationError as error:
            return str(error)
