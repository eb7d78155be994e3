"""All that figures, tables and scores are made from."""

from dataclasses import dataclass, field

import numpy as np

from hode.core.config.model import Model
from hode.core.config.truth import Truth
from hode.core.data.dataset import Dataset
from hode.core.dynamics import system
from hode.core.dynamics.synthetic import true_path
from hode.core.fit.forecast import Course


@dataclass(frozen=True)
class Scene:
    """Every course is on the same times."""

    name: str
    model: Model
    dataset: Dataset
    truth: Course | None = None
    members: dict[int, Course] = field(default_factory=dict)
    network: Course | None = None  # the members' mean
    equations: Course | None = None
    losses: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @property
    def observed(self) -> list[str]:
        return [quantity.name for quantity in self.model.observed]

    @property
    def window(self) -> tuple[float, float]:
        return self.dataset.train.times[0], self.dataset.train.times[-1]


def true_course(truth: Truth, times: np.ndarray) -> Course:
    """NaN before the truth's own start."""
    early = int(np.searchsorted(times, truth.times[0]))
    path, model = true_path(truth, times[early:]), truth.model
    rows = [*path.states, *system.observe(model, np.zeros(0), path.times, path.states)]
    names = [*model.states, *(quantity.name for quantity in model.observed)]
    padded = (np.pad(row, (early, 0), constant_values=np.nan) for row in rows)
    return Course(times, dict(zip(names, padded, strict=True)), path.failure)
