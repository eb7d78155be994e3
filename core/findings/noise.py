"""What was found about the noise."""

from hode.core.findings.base import ByName, Frozen, Real


class Outlier(Frozen):
    """A measurement that was set aside."""

    line: int | None = None  # in the data file
    quantity: str
    value: Real
    time: float | None = None  # a steady field has none
    place: ByName[float] | None = None  # in a field
    experiment: str | None = None


class NoiseGrowth(Frozen):
    """A standard deviation of `factor` * hypot(`floor`, value) ** `power`."""

    factor: float
    floor: float
    power: float


class NoiseCorrelation(Frozen):
    """A share of the variance whose correlation falls by a factor of e in `time`."""

    share: float
    time: float


class NoiseDescription(Frozen):
    """The noise of one observed quantity."""

    kind: str  # as named in the config
    sd: Real  # a typical one, on the noise's scale
    growth: NoiseGrowth | None = None
    correlation: NoiseCorrelation | None = None
    correlation_lengths: ByName[float] | None = None  # in a field, along each axis
    fixed_pattern: float | None = None  # in a field, the size of the offset that each place keeps
    rounding: float | None = None  # the step
    outliers: int = 0
    censored: int | None = None  # values that are limits
    dispersion: float | None = None  # counts have a variance of mean + dispersion * mean**2


class ProcessNoiseDescription(Frozen):
    """The random kicks to one state. Over a time T, they add up to `sd` * sqrt(T)."""

    sd: Real  # at the state's mean size
    power: float  # of the state, that it grows with
