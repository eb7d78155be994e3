"""The findings of one fit."""

from typing import Literal

from hode.core.findings.base import NOTHING, ByName, Frozen, Real, Score, Tree, Unbounded
from hode.core.findings.estimates import (
    Coefficient,
    Covariance,
    DerivedValue,
    FittedExperiment,
    LikelihoodProfile,
    PopulationSummary,
)
from hode.core.findings.noise import NoiseDescription, Outlier, ProcessNoiseDescription
from hode.core.findings.systems import EvolutionRun, FrontSystem, RankedSystem, WrittenSystem

VerdictLabel = Literal["determined", "ambiguous", "approximate", "poor-fit"]


class MeasurementPlan(Frozen):
    """A measurement that would help to decide an ambiguous result."""

    kind: Literal["longer", "state", "start"]
    until: float | None = None
    state: str | None = None
    times: tuple[float, ...] = ()
    initial: ByName[float] = NOTHING
    expected_weight: float
    experiment: str | None = None
    settles: bool = False


class HeldOutSummary(Frozen):
    """What a held-out record held, and which of its values had to be fitted to it."""

    rows: int
    experiments: tuple[str, ...]
    refitted: tuple[str, ...]


class ForecastSummary(Frozen):
    """How far the forecast went, and what validated it."""

    until: float | None = None
    validation_rows: int = 0
    diverged: ByName[str] = NOTHING
    held_out: HeldOutSummary | None = None
    diverged_share: float | None = None
    boundary: ByName[str] = NOTHING
    limit: str | None = None


class MemberSummary(Frozen):
    """One member of the ensemble: its error, or why it was dropped."""

    index: int
    train_rmse: Score = None
    dropped: str | None = None


class Recovery(Frozen):
    """Whether the equations of a synthetic study have the true terms."""

    recovered: bool | None = None
    coefficient_error: Unbounded = None
    listed: bool | None = None
    on_front: int | None = None


class TruthComparison(Recovery):
    """A synthetic study's errors against the truth, by part of the record and by state."""

    inside_band: ByName[ByName[Real]] = NOTHING
    equations: ByName[ByName[Real]] = NOTHING
    network: ByName[ByName[Real]] = NOTHING


class RegressionRow(Frozen):
    """One expression on the front of a symbolic regression."""

    expression: Tree
    complexity: int
    loss: Real
    score: Unbounded


class TermStatistics(Frozen):
    """How one term's coefficient varies between the members."""

    term: Tree
    frequency: float
    mean: Real
    std: Real


class MemberExpression(Frozen):
    """What regression on one member gave."""

    index: int
    expression: Tree


class MemberRegression(Frozen):
    """Regression on each member, for one unknown."""

    mean: Tree
    terms: tuple[TermStatistics, ...]
    members: tuple[MemberExpression, ...] = ()


class PySRUse(Frozen):
    """Which PySR proposed, and how often its time limit ended a search."""

    version: str
    stopped_by_time_limit: int


class Findings(RankedSystem):
    """All that a fit found. The page on runs in the docs explains each field."""

    run: str | None = None
    method: str | None = None
    engine: str | None = None
    solver: str | None = None
    verdict: VerdictLabel | None = None
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    refitted: bool = True
    written: WrittenSystem | None = None
    coefficients: ByName[tuple[Coefficient, ...]] = NOTHING
    covariances: Covariance | None = None
    derived: ByName[DerivedValue] = NOTHING
    profiles: ByName[LikelihoodProfile] = NOTHING
    experiments: tuple[FittedExperiment, ...] = ()
    population: PopulationSummary | None = None
    run_in: int | None = None  # doses before a steady state, unless they are the default's
    fixed: ByName[float] = NOTHING
    hidden: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    interpolation: ByName[str] = NOTHING
    doses: tuple[str, ...] = ()
    space: tuple[str, ...] = ()
    ill_posed: bool | None = None  # a field's equations, forward in time
    alternatives: tuple[RankedSystem, ...] = ()
    advice: tuple[MeasurementPlan, ...] = ()
    conserved: tuple[Tree, ...] = ()
    noise: ByName[Real] = NOTHING
    noise_grows: bool = False
    noise_model: ByName[NoiseDescription] = NOTHING
    process_noise: ByName[ProcessNoiseDescription] = NOTHING
    outliers: tuple[Outlier, ...] = ()
    failed_draws: int = 0
    segments: int = 1
    forecast: ForecastSummary | None = None
    members: tuple[MemberSummary, ...] = ()
    truth: TruthComparison | None = None
    fronts: ByName[tuple[RegressionRow, ...]] = NOTHING
    pysr: PySRUse | None = None
    per_member: ByName[MemberRegression] = NOTHING
    complexity: int | None = None
    error: Score = None
    error_measure: str = "error"
    front: tuple[FrontSystem, ...] = ()
    evolution: tuple[EvolutionRun, ...] = ()
