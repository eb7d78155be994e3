"""All that figures, tables and scores are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hode.core.config.model import Model
from hode.core.data.dataset import Dataset
from hode.core.data.points import Points
from hode.core.fit.bands import Bands
from hode.core.fit.course import Course


@dataclass(frozen=True)
class Scene:
    """Every fitted course is on `points`."""

    model: Model
    dataset: Dataset
    truth: Course | None = None
    members: dict[int, Course] = field(default_factory=dict)
    untrained: Course | None = None  # the first member
    network: Course | None = None  # the members' mean
    equations: Course | None = None
    bands: Bands | None = None  # of 95%, around the equations
    regressed: Course | None = None  # the unknowns' equations on the mean states, if not refitted
    losses: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    adam_steps: int | None = None
    points: Points | None = None
    even: Sequence[np.ndarray] = ()  # the evenly spaced times of each experiment
    held_out: "Scene | None" = None
    refitted: Sequence[str] = ()  # in a held-out scene: the values fitted to its own measurements

    def of(self, index: int) -> "Scene":
        """One experiment by itself."""
        kinds = ("truth", "untrained", "network", "equations", "bands", "regressed")
        courses = {kind: one.of(index) for kind in kinds if (one := getattr(self, kind))}
        members = {number: course.of(index) for number, course in self.members.items()}
        return replace(self, dataset=self.dataset.of(index), members=members, **courses)

    @property
    def observed(self) -> list[str]:
        return [quantity.name for quantity in self.model.observed]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.model.states, *self.observed]))

    @property
    def window(self) -> tuple[float, float]:
        return self.dataset.train.times.min(), self.dataset.train.times.max()

    @property
    def fits(self) -> dict[str, Course]:
        """A model without unknowns has no network, only equations."""
        network = self.network if self.model.unknowns else None
        return {name: c for name, c in [("equations", self.equations), ("network", network)] if c}
