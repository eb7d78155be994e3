"""Fitted numbers with their uncertainty."""

from typing import Literal

from hode.core.findings.base import NOTHING, ByName, Frozen, Real, Score, Tree, Unbounded


class ConfidenceInterval(Frozen):
    """A 95% interval. A side that the data do not limit is NaN."""

    lower: Real
    upper: Real


class FittedValue(Frozen):
    """A parameter, an initial value or a number of a law."""

    name: str | None = None  # of a law's number
    value: Real
    stderr: Unbounded = None  # infinite where the data leave it free; None if it was not fitted
    estimated: bool | None = None  # of an initial value
    per_experiment: bool | None = None
    profile: ConfidenceInterval | None = None
    # In a population, where `value` is the typical one:
    distribution: Literal["lognormal", "normal"] | None = None
    sd: float | None = None  # between subjects; of the logarithm if that is lognormal
    sd_stderr: float | None = None
    shrinkage: float | None = None  # the share by which the subjects' own values spread less


class Coefficient(FittedValue):
    """The coefficient of one term of a law, with the constants inside that term."""

    term: Tree
    form: Tree | None = None  # the term with names in place of its constants
    held: bool  # at exactly 1 or -1
    constants: tuple[FittedValue, ...]


class DerivedValue(Frozen):
    """A formula of the parameters, with its 95% interval."""

    value: Real
    stderr: Unbounded = None
    lower: Score = None
    upper: Score = None
    per_experiment: bool | None = None


class Covariance(Frozen):
    """The covariance of the shared estimates and the laws' numbers. NaN for a free one."""

    names: tuple[str, ...]
    matrix: tuple[tuple[Real, ...], ...]


class LikelihoodProfile(Frozen):
    """Twice the rise in negative log-likelihood, with one number held at each of some values."""

    values: tuple[float, ...]
    deviance: tuple[Real, ...]
    critical: float  # the deviance at the ends of the interval


class EffectCorrelation(Frozen):
    """The correlation of two random effects."""

    between: tuple[str, str]
    value: float
    stderr: float


class PopulationSummary(Frozen):
    """What holds for a population as a whole."""

    subjects: int
    correlations: tuple[EffectCorrelation, ...] = ()


class FittedExperiment(Frozen):
    """The values of one experiment."""

    name: str
    subject: str | None = None  # where some have several occasions
    parameters: ByName[FittedValue]
    initial: ByName[FittedValue]
    covariates: ByName[float]
    derived: ByName[DerivedValue] = NOTHING
    train_rmse: Score = None
