"""What was fitted to a table: fresh from the stages, or read from a run."""

from typing import NamedTuple

from hode.core.analysis.conclusion import Conclusion
from hode.core.findings.fit import Findings
from hode.core.inference.ensemble import Ensemble
from hode.core.inference.problem import Problem
from hode.core.pipeline import artifacts
from hode.core.pipeline.inputs import TableInputs
from hode.core.store.manifest import EQUATIONS, member_file
from hode.core.store.stored_run import StoredRun


class Fitted(NamedTuple):
    """A problem, and what a command made of it."""

    problem: Problem
    ensemble: Ensemble | None  # `discover` has none
    conclusion: Conclusion | None  # `train` and `ensemble` have none

    @property
    def closest(self) -> int:
        """The index of the member that fits best."""
        assert self.ensemble is not None
        members, trained_on = self.ensemble.members, self.ensemble.problem
        return min(members, key=lambda index: members[index].neg_log_likelihood(trained_on))

    def concluded(self, conclusion: Conclusion) -> "Fitted":
        """Return this with a conclusion, and with the observation model of that."""
        return Fitted(conclusion.as_fitted(self.problem), self.ensemble, conclusion)


def stored_fit(run: StoredRun, inputs: TableInputs, findings: Findings, members: bool) -> Fitted:
    """Return the fit of a finished run, with its `members` or without."""
    study, is_format_1 = inputs.study, run.manifest().format == 1
    problem, ensemble = Problem.of(study.model, inputs.dataset.train), None
    if members and findings.members:
        from hode.core.pipeline.job import Job  # it imports the methods, and so the whole search

        job = Job(study.config, problem, {})
        arrays = [artifacts.unpack(run.read(member_file(one.index))) for one in findings.members]
        if is_format_1:
            from hode.core.pipeline import format_1

            arrays = [format_1.upgraded_arrays(job.trained_on, one) for one in arrays]
        ensemble = job.ensemble(arrays)
    fitted = Fitted(problem, ensemble, None)
    if findings.verdict is None:
        return fitted
    content = run.read(EQUATIONS)
    if is_format_1:
        from hode.core.pipeline import format_1

        return fitted.concluded(format_1.conclusion_of(problem, findings, content))
    return fitted.concluded(artifacts.unpack_conclusion(content)._replace(findings=findings))
