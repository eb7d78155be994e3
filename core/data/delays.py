"""Delayed inputs and doses: what each has done so far, and when that takes effect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hode.core.data.record import Experiment
from hode.core.data.signal import Signal
from hode.core.expression.evaluate import evaluate
from hode.core.model.equations import with_effects
from hode.core.model.parameters import Array, Parameters
from hode.core.model.system import Delay, Model

_ROUNDING = 8 * np.finfo(float).eps  # more than the relative error of a time plus a lag


class History(NamedTuple):
    """What one delay passes on, before its lag. The first piece holds since ever."""

    signal: Signal
    boluses: np.ndarray  # at each time of the signal


def history(model: Model, experiment: Experiment, delay: Delay) -> History:
    """Return a delay's history. An input had its first value before, and a dose was not given."""
    signal, none = experiment.exogenous[model.exogenous.index(delay.signal)], np.zeros(0)
    given, sizes = (none, none) if delay.dose is None else experiment.boluses[delay.dose]
    times = np.union1d(signal.times, given)
    before = [signal.pieces[0, 0] if delay.dose is None else 0.0, 0, 0, 0]
    pieces = np.column_stack([before, signal.cubics_at(times)])
    times = np.concatenate([[np.nextafter(times[0], -np.inf)], times])
    boluses = np.zeros(len(times))
    boluses[np.searchsorted(times, given)] = sizes
    return History(Signal(times, pieces), boluses)


def arrival(times: Array, lag: Array, is_dose: Array) -> Array:
    """Return when something takes effect.

    Rounding must not decide what a row at that very time sees: an input's new value, and the state
    before a bolus.
    """
    return times + lag + (2.0 * is_dose - 1) * _ROUNDING * (abs(times) + abs(lag))


def lags_in(model: Model, experiments: Sequence[Experiment], parameters: Parameters) -> np.ndarray:
    """Return the lag of each delay in each experiment, as (delays, experiments)."""
    scope = {
        name: np.array([one.exogenous[k].pieces[0, 0] for one in experiments])
        for k, name in enumerate(model.covariates)
    }
    estimates = *parameters.shared, *parameters.per_experiment
    scope |= zip((estimate.name for estimate in model.estimated), estimates, strict=True)
    scope = with_effects(model, scope)
    return np.array([evaluate(one.lag, scope) * np.ones(len(experiments)) for one in model.delays])


def with_lags(model: Model, experiment: Experiment, lags: np.ndarray) -> Experiment:
    """Return an experiment with a signal for each of `Model.signals`, and its boluses delayed."""
    signals, boluses = list(experiment.exogenous), list(experiment.boluses)
    for delay, lag in zip(model.delays, lags, strict=True):
        (times, pieces), sizes = history(model, experiment, delay)
        times = arrival(times, lag, delay.dose is not None)
        times[0] = min(times[0], experiment.start)
        signals.append(Signal(times, pieces))
        if delay.dose is not None:
            boluses[delay.dose] = times[sizes != 0], sizes[sizes != 0]
    return replace(experiment, exogenous=tuple(signals), boluses=tuple(boluses))
