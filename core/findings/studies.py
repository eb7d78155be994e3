"""The findings of the commands that are no single fit."""

from hode.core.findings.base import NOTHING, ByName, Frozen, Unbounded
from hode.core.findings.fit import Findings, Recovery, VerdictLabel
from hode.core.findings.systems import EquationSystem


class Simulation(Frozen):
    """The data that `truth` made."""

    run: str | None = None
    data: str
    rows: int
    observed: tuple[str, ...]


class SweepCell(EquationSystem, Recovery):
    """One fit of a sweep."""

    window: float
    noise: float | None  # None for measured data
    draw: int
    seed: int
    folder: str
    verdict: VerdictLabel | None = None
    failed: str | None = None
    accumulated_rmse: ByName[ByName[Unbounded]] = NOTHING  # by forecast and state
    diverged: ByName[float] = NOTHING


class SweepRow(Frozen):
    """The counts and median errors over the draws of one window and noise level."""

    window: float
    noise: float | None
    draws: int
    failed: int
    determined: int | None = None
    recovered: int | None = None
    listed: int | None = None
    determined_but_wrong: int | None = None
    accumulated_rmse: ByName[ByName[Unbounded]]
    diverged: ByName[int]


class SweepFindings(Frozen):
    """The comparison of training windows and noise levels."""

    run: str | None = None
    method: str
    hidden: tuple[str, ...]
    points: int
    summary: tuple[SweepRow, ...]
    cells: tuple[SweepCell, ...]


class PredictionFindings(Frozen):
    """What a prediction was made from, and how far it can be trusted."""

    run: str | None = None
    source: str | None = None
    scenario: str  # as YAML
    data: str
    rows: int
    verdict: VerdictLabel
    alternative: int | None = None
    draws: int  # behind the bands
    subjects: int | None = None  # that were drawn for the range of a population
    diverged: str | None = None
    diverged_share: float = 0.0
    notes: tuple[str, ...] = ()


class Verification(Frozen):
    """How a repeat of a stored run compares with it."""

    stored: str
    run: str | None
    same: bool
    tolerance: float
    differences: tuple[str, ...]
    changed_versions: ByName[tuple[str, str]]


AnyFindings = Findings | Simulation | SweepFindings | PredictionFindings
