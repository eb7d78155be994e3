"""The library's functions. Their constants come from grids that each argument's own range sets."""

from collections.abc import Iterator, Mapping
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from hode.core.expression.tree import Name, call, weight_name
from hode.core.laws.hill import hill_forms
from hode.core.laws.terms import Factor
from hode.core.model.system import TIME, Vocabulary

# A function, and the powers of its argument that go with it. No powers at all means that the
# argument itself must not multiply the function.
Function = tuple[Factor, tuple[int, ...]]

_HALF_SATURATIONS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # of the argument's largest value
_GROWTHS = (-10.0, -4.0, -1.5, -0.5, 0.5, 1.5, 4.0)  # e-foldings over the argument's range
_STEEPNESSES = (1.5, 4.0)  # the argument of tanh at the largest value
_EXPONENTS = (0.7, 1.5)  # of a free power
_MIDPOINTS = (0.0, 0.5, 1.0)  # of a sigmoid, within the argument's range
_HILL_MIDPOINTS = (0.1, 0.25, 0.5, 1.0)  # within the argument's range
_HILL_EXPONENT = 4.0  # before it is fitted
_NEAR_ZERO = 0.005  # of the largest value
_MOST_WAVES = 40  # frequencies on the grid for waves in time
_SPECTRAL_PEAKS = 3  # taken from each series
_WAVE_SPACING = 1.0  # radians over the argument's range

_FIRST, _SECOND = Name(weight_name(0)), Name(weight_name(1))


def functions(
    name: str, arguments: Mapping[str, np.ndarray], vocabulary: Vocabulary
) -> Iterator[Function]:
    """Yield the functions of one argument that the vocabulary allows; none if it is constant."""
    values, families = arguments[name], vocabulary.families
    if np.ptp(values) <= 1e-9 * np.abs(values).max():
        return
    if vocabulary.plain([name]):
        found = [*_simple(Name(name), values), *_sigmoids(Name(name), values)]
        yield from (function for family, function in found if family in families)
    if "trigonometric" in families:
        yield from _waves(name, arguments)


def compounds(
    arguments: Mapping[str, np.ndarray], vocabulary: Vocabulary
) -> Iterator[list[Factor]]:
    """Yield waves in the difference of two angles, and products of two constant-free functions."""
    if "trigonometric" not in vocabulary.families:
        return
    angles = [Name(name) for name, x in arguments.items() if name != TIME and _may_be_angle(x)]
    for op, pair in product(("sin", "cos"), combinations(angles, 2)):
        yield [Factor(call(op, call("-", *pair)))]
    waves = [Factor(call(op, angle)) for angle in angles for op in ("sin", "cos")]
    yield from map(list, combinations_with_replacement(waves, 2))
    if "rational" in vocabulary.families:
        below = [name for name, x in arguments.items() if x.min() * x.max() > 0]
        yield from ([wave, Factor(call("/", 1, Name(name)))] for wave in waves for name in below)


def _may_be_angle(values: np.ndarray) -> bool:
    """Whether the range of the values is plausible for an angle in radians."""
    return bool(0.3 < np.ptp(values) < len(values))


def _is_amount(values: np.ndarray) -> bool:
    """Whether the values are never negative, up to a small dip.

    A fitted state that decays to zero may dip slightly below it.
    """
    return bool(values.min() > -0.02 * np.abs(values).max())


def _simple(x: Name, values: np.ndarray) -> Iterator[tuple[str, Function]]:
    """Yield the functions of `x` with at most one constant, each with its family."""
    top, extent, scaled = float(np.abs(values).max()), float(np.ptp(values)), call("*", _FIRST, x)
    for share in _HALF_SATURATIONS:
        if _is_amount(values):
            yield "rational", (Factor(call("/", 1, call("+", _FIRST, x)), (share * top,)), (0, 1))
        hill = call("/", 1, call("+", _FIRST, call("**", x, 2)))
        yield "rational", (Factor(hill, ((share * top) ** 2,)), (0, 1, 2))
    for growth in _GROWTHS:
        if abs(growth) * top / extent < 200:
            yield "exponential", (Factor(call("exp", scaled), (growth / extent,)), (0,))
    bell = call("exp", call("*", _FIRST, call("**", x, 2)))
    arrhenius = call("exp", call("*", _FIRST, call("/", 1, x)))
    for fall in (-growth for growth in _GROWTHS if growth < -1):
        if values.min() < _NEAR_ZERO * top:  # far from its peak, a bell is just a decay
            yield "exponential", (Factor(bell, (-fall / top**2,)), (0,))
        elif (barrier := fall / np.ptp(1 / values)) < 200 * values.min():
            yield "exponential", (Factor(arrhenius, (-float(barrier),)), ())
    for steepness in _STEEPNESSES:
        yield "exponential", (Factor(call("tanh", scaled), (steepness / top,)), (0,))
    if _is_amount(values):
        yield "roots", (Factor(call("sqrt", x)), (0,))
    if values.min() > 0:
        yield "exponential", (Factor(call("log", x)), (0,))
        for exponent in _EXPONENTS:
            yield "roots", (Factor(call("**", x, _FIRST), (exponent,)), ())
    if values.min() > 0 or values.max() < 0:
        yield "rational", (Factor(call("/", 1, x)), ())
    else:
        yield "roots", (Factor(call("abs", x)), (0,))


def _sigmoids(x: Name, values: np.ndarray) -> Iterator[tuple[str, Function]]:
    """Yield the logistic function and Hill's with a free exponent, each with its family."""
    low, extent = float(values.min()), float(np.ptp(values))
    logistic = call("/", 1, call("+", _FIRST, call("exp", call("*", _SECOND, x))))
    for growth, share in product((-6.0, -2.0, 2.0, 6.0), _MIDPOINTS):
        if abs(exponent := growth * (low / extent + share)) < 100:
            yield "exponential", (Factor(logistic, (float(np.exp(exponent)), growth / extent)), ())
    if _is_amount(values):
        top = float(values.max())
        for form, share in product(hill_forms(x, low < _NEAR_ZERO * top), _HILL_MIDPOINTS):
            constants = max(low, 0.0) + share * extent, _HILL_EXPONENT
            yield "rational", (Factor(form, constants), ())


def _waves(name: str, arguments: Mapping[str, np.ndarray]) -> Iterator[Function]:
    """Yield sines and cosines of one argument, on a grid of frequencies.

    Waves in time also get shifted phases, and the spectral peaks of the other arguments.
    """
    x, values = Name(name), arguments[name]
    scaled, extent = call("*", _FIRST, x), float(np.ptp(values))
    timed = name == TIME  # it may hold many periods
    waves = min(_MOST_WAVES, len(values) // 2) if timed else 4
    radians = np.arange(2, waves + 2) * _WAVE_SPACING * (1.5 if waves == 4 else 2)
    frequencies = (radians / extent).tolist()
    if timed:
        runs = np.split(np.arange(len(values)), 1 + np.flatnonzero(np.diff(values) < 0))
        longest = max(runs, key=len)  # of the experiments
        others = [y[longest] for n, y in arguments.items() if n != name and len(longest) > 2]
        peaks = (w for y in others for w in spectral_peaks(values[longest], y))
        frequencies += sorted({w for w in peaks if w > frequencies[-1]})
    for op in ("sin", "cos"):
        if _may_be_angle(values) and not timed:
            yield Factor(call(op, x)), (0,)
        for frequency in frequencies:
            yield Factor(call(op, scaled), (frequency,)), (0,)
    if timed:
        shifted = call("sin", call("+", _FIRST, call("*", _SECOND, x)))
        for frequency, phase in product(frequencies, (np.pi / 4, -np.pi / 4)):
            yield Factor(shifted, (phase, frequency)), (0,)


def spectral_peaks(times: np.ndarray, values: np.ndarray) -> list[float]:
    """Return the angular frequencies at which the slope of a series has the most power."""
    even, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    slope, size = np.diff(np.interp(even, times, values)), 8 * len(times)
    power = np.abs(np.fft.rfft((slope - slope.mean()) * np.hanning(len(slope)), size))
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
    return (2 * np.pi * peaks[np.argsort(-power[peaks])[:_SPECTRAL_PEAKS]] / (size * step)).tolist()
