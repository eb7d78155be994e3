"""The parameter space of a fit: named blocks of numbers, with bounds, transforms and priors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from frozendict import frozendict

Array = Any  # of NumPy or of JAX


class Estimate(NamedTuple):
    """A parameter or an initial value that the data decide."""

    name: str
    guess: float
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def state(self) -> str | None:
        """The state whose initial value this is, or None for a parameter."""
        return self.name.removesuffix("(0)") if self.name.endswith("(0)") else None

    @property
    def logarithmic(self) -> bool:
        """Whether it moves by factors, as a parameter does that cannot be negative."""
        return self.lower >= 0 and not self.state


class Parameters(NamedTuple):
    """One entry for every fitted number, in three blocks.

    The entries are the values themselves, or anything else that each number has: a bound, a
    typical size, a flag. `flat` is the order of the columns of every Jacobian.
    """

    shared: Array = np.zeros(0)  # (model.shared,)
    law: Array = np.zeros(0)  # a network's weights, or the numbers of equations
    per_experiment: Array = np.zeros((0, 1))  # (model.per_experiment, experiments)

    @property
    def common(self) -> np.ndarray:
        """The entries for all experiments: the shared estimates, then the law's numbers."""
        return np.concatenate([self.shared, self.law])

    @property
    def common_size(self) -> int:
        """The length of `common`."""
        return len(self.shared) + len(self.law)

    @property
    def estimates(self) -> np.ndarray:
        """The entries that the user's model declares: all but the law's numbers."""
        return np.concatenate([self.shared, self.per_experiment.ravel()])

    @property
    def flat(self) -> np.ndarray:
        """All three blocks, end to end."""
        return np.concatenate([self.common, self.per_experiment.ravel()])

    @property
    def law_block(self) -> slice:
        """The slice of the law's numbers in `common` and in `flat`."""
        return slice(len(self.shared), self.common_size)

    def of_experiment(self, index: int) -> np.ndarray:
        """Return the entries of `Model.estimated` that hold in one experiment."""
        return np.concatenate([self.shared, [row[index] for row in self.per_experiment]])

    def with_common(self, common: Array) -> "Parameters":
        """Return these with `common` in place of the first two blocks."""
        return self._replace(shared=common[: len(self.shared)], law=common[len(self.shared) :])

    def with_flat(self, flat: Array) -> "Parameters":
        """Return a vector as blocks of these shapes."""
        rest = flat[self.common_size :].reshape(self.per_experiment.shape)
        return self.with_common(flat[: self.common_size])._replace(per_experiment=rest)

    def map(self, function: Callable[..., Array], *others: "Parameters") -> "Parameters":
        """Apply an elementwise function to each block, with the same block of the `others`."""
        return Parameters(*map(function, self, *others))


class NormalPrior(NamedTuple):
    """Independent normal priors. A precision of 0 leaves a number free."""

    centre: Parameters
    precision: Parameters

    @classmethod
    def flat_around(cls, centre: Parameters) -> "NormalPrior":
        """Return the prior that leaves every number free."""
        return cls(centre, centre.map(np.zeros_like))


@dataclass(frozen=True)
class ParameterSpace:
    """The estimates of a model over some experiments. A law's numbers have no bounds."""

    shared: tuple[Estimate, ...]
    per_experiment: tuple[Estimate, ...]
    states: tuple[str, ...]
    experiments: tuple[str, ...]
    sizes_at_zero: Mapping[str, float] = frozendict()  # of the parameters that are guessed to be 0

    def filled(self, entry: Callable[[Estimate], Any], law: Any = ()) -> Parameters:
        """Return the `entry` of each estimate, the same in every experiment, beside `law`."""
        return self.repeated(list(map(entry, (*self.shared, *self.per_experiment))), law)

    def repeated(self, entries: Any, law: Any = ()) -> Parameters:
        """Return one entry for each of `Model.estimated` as blocks, beside `law`."""
        shared, rest = np.split(np.asarray(entries, float), [len(self.shared)])
        each = np.repeat(rest[:, None], len(self.experiments), axis=1)
        return Parameters(shared, np.asarray(law, float), each)

    @property
    def guesses(self) -> Parameters:
        """The user's guesses, with no law."""
        return self.filled(lambda estimate: estimate.guess)

    def near_zero(self, rng: np.random.Generator) -> Parameters:
        """Return a random offset for each guess of 0, which no factor would move; else 0."""

        def offset(estimate: Estimate) -> float:
            if not (size := self.sizes_at_zero.get(estimate.name)):
                return 0.0
            value = 0.3 * size * rng.normal()
            return value if estimate.lower < value < estimate.upper else -value

        return self.filled(offset)

    @property
    def labels(self) -> list[str]:
        """The names of the entries of `Parameters.estimates`."""
        each = (f"{e.name} of {name}" for e in self.per_experiment for name in self.experiments)
        return [*(estimate.name for estimate in self.shared), *each]

    def bounds(self, law_size: int) -> tuple[Parameters, Parameters]:
        """Return the lower and the upper bounds."""
        unbounded, (lower, upper, _) = np.full(law_size, np.inf), self._of_estimates
        return lower._replace(law=-unbounded), upper._replace(law=unbounded)

    def clipped(self, values: Parameters) -> Parameters:
        """Return the nearest values within the bounds."""
        return values.map(np.clip, *self.bounds(len(values.law)))

    def logarithmic(self, law_size: int) -> Parameters:
        """Return 1 for each number whose transform is the logarithm, and 0 for the identity."""
        return self._of_estimates[2]._replace(law=np.zeros(law_size))

    @cached_property
    def _of_estimates(self) -> list[Parameters]:
        """The lower bounds, the upper bounds and the transforms, which every round asks for."""
        return [self.filled(attrgetter(name)) for name in ("lower", "upper", "logarithmic")]

    def typical_sizes(self, values: Parameters, states: np.ndarray, law: Any = ()) -> Parameters:
        """Return the size of each number, given the sizes of the `states` and of the `law`'s.

        That is the value itself, unless it could be zero. An initial value has its state's size.
        """

        def size(estimate: Estimate, value: np.ndarray) -> np.ndarray:
            if estimate.state:
                return np.full(np.shape(value), states[self.states.index(estimate.state)])
            guessed = abs(estimate.guess) or self.sizes_at_zero.get(estimate.name, 0.0)
            least = 0.0 if estimate.lower > 0 else 0.1 * guessed
            sizes = np.maximum(np.abs(value), least)
            return np.where(sizes > 0, sizes, min(estimate.upper - estimate.lower, 1.0))

        each = list(map(size, self.per_experiment, values.per_experiment))
        return Parameters(
            np.array(list(map(size, self.shared, values.shared))),
            np.asarray(law, float),
            np.reshape(each, values.per_experiment.shape),
        )
