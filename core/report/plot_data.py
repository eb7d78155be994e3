"""All that figures, tables and scores are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hode.core.analysis.bands import Bands
from hode.core.data.dataset import Dataset
from hode.core.data.points import Points
from hode.core.data.trajectory import LawCurve, PredictiveCheck, Trajectory
from hode.core.model.system import Model
from hode.core.report.axis_labels import AxisLabels


@dataclass(frozen=True)
class PlotData:
    """One record with all that was fitted to it. Every fitted trajectory is on `points`."""

    model: Model
    dataset: Dataset
    labels: AxisLabels = field(default_factory=AxisLabels)
    truth: Trajectory | None = None
    members: dict[int, Trajectory] = field(default_factory=dict)
    untrained: Trajectory | None = None  # the first member
    network: Trajectory | None = None  # the members' mean
    equations: Trajectory | None = None
    bands: Bands | None = None  # of 95%, around the equations
    typical: Trajectory | None = None  # in a population: without the random effects
    checks: Sequence[PredictiveCheck] = ()  # of a population
    alternatives: Sequence[Trajectory] = ()
    regressed: Trajectory | None = None  # the laws on the mean states, if they were not refitted
    laws: Sequence[LawCurve] = ()
    residuals: np.ndarray | None = None  # (quantities, rows), in standard deviations of the noise
    losses: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    adam_steps: int | None = None
    points: Points | None = None
    even: Sequence[np.ndarray] = ()  # the evenly spaced times of each experiment
    held_out: "PlotData | None" = None
    refitted: Sequence[str] = ()  # of a held-out record: the values that were fitted to it

    def of(self, index: int) -> "PlotData":
        """Return one experiment by itself."""
        kinds = ("truth", "untrained", "network", "equations", "typical", "bands", "regressed")
        trajectories = {kind: one.of(index) for kind in kinds if (one := getattr(self, kind))}
        members = {number: trajectory.of(index) for number, trajectory in self.members.items()}
        return replace(self, dataset=self.dataset.of(index), members=members, **trajectories)

    @property
    def observed(self) -> list[str]:
        """The names of the observed quantities."""
        return [quantity.name for quantity in self.model.observed]

    @property
    def names(self) -> list[str]:
        """The observed quantities, and then the other states."""
        return list(dict.fromkeys([*self.observed, *self.model.states]))

    @property
    def window(self) -> tuple[float, float]:
        """The first and the last time of training."""
        return self.dataset.train.times.min(), self.dataset.train.times.max()

    @property
    def fits(self) -> dict[str, Trajectory]:
        """The equations and the network, where there are any. A parameter fit has no network."""
        network = self.network if self.model.unknowns else None
        return {name: c for name, c in [("equations", self.equations), ("network", network)] if c}
