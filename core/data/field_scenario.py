"""The fields that a prediction starts from, and the times that it is for."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hode.core.config.field_scenario import FieldScenario
from hode.core.config.load import Study
from hode.core.config.steps import decimal_steps
from hode.core.data.clock import ROUNDING, Clock
from hode.core.data.field import Field, FieldDataset, FieldPlan, Samples
from hode.core.data.grids import LEAST_POINTS, Measured, measured_in, require_points
from hode.core.data.lattice import field_of, samples_at
from hode.core.data.selection import Contents
from hode.core.errors import InputError
from hode.core.expression.evaluate import evaluate
from hode.core.model.system import TIME

_MOST_ROWS = 1_000_000  # of a predicted field's table, which then has some 100 MB


def read_field_scenario(
    scenario: FieldScenario, fitted: Sequence[FieldDataset], contents: Contents | None
) -> list[FieldPlan]:
    """Return the experiments to predict: those of the scenario's `contents`, or the fitted ones."""
    if contents is not None:
        each = _with_or_without_times(scenario.study, contents)
        return [_of_file(scenario, fitted[0], one) for one in each]
    chosen = fitted[:1] if scenario.initial else fitted
    return [_plan(scenario, one, one.name, one.whole, one.until or 0.0) for one in chosen]


def _with_or_without_times(study: Study, contents: Contents) -> list[Measured]:
    """Return what a file holds. A snapshot lacks the times that the config names."""
    try:
        return list(measured_in(study, contents))
    except InputError as error:
        data = study.config.data.model_copy(update={"time": TIME})
        try:
            timeless = replace(study, config=study.config.model_copy(update={"data": data}))
            return list(measured_in(timeless, contents))
        except InputError:
            raise error from None


def _of_file(scenario: FieldScenario, fitted: FieldDataset, measured: Measured) -> FieldPlan:
    """Return the plan for a new field. Of fewer times than make a record, the first is taken."""
    name, clock, samples, _ = measured
    first = next(iter(samples.values()))
    times = first.measured_along(TIME) if TIME in first.axes else fitted.whole.times[:1]
    if clock.timing.origin and fitted.timing.origin:  # both count from their own first date
        shift = Clock(scenario.study, fitted.timing).elapsed(clock.timing.origin)
        times, samples = times + shift, {n: _shifted(one, shift) for n, one in samples.items()}
    if len(times) >= LEAST_POINTS:
        require_points(scenario.study, samples, "")
        return _plan(scenario, fitted, name, field_of(samples), float(times[-1]))
    samples = {variable: _snapshot(one, times[0]) for variable, one in samples.items()}
    require_points(scenario.study, samples, "")
    still, span = field_of(samples), (fitted.until or 0.0) - fitted.whole.times[0]
    axes = {TIME: times[0] + np.array([0, span])} | still.axes
    arrays = {n: np.broadcast_to(x, (2, *x.shape)) for n, x in still.arrays.items()}
    return _plan(scenario, fitted, name, Field(axes, arrays, still.off_grid), None)


def _shifted(samples: Samples, shift: float) -> Samples:
    """Return samples at later times."""
    return samples._replace(
        axes={a: x + shift if a == TIME else x for a, x in samples.axes.items()}
    )


def _snapshot(samples: Samples, time: float) -> Samples:
    """Return the samples of one time, without that axis."""
    if TIME not in samples.axes:
        return samples
    now = samples.between(-np.inf, max(time, samples.axes[TIME].min())).as_points()
    return samples_at({axis: x for axis, x in now.axes.items() if axis != TIME}, now.values)


def _plan(
    scenario: FieldScenario, fitted: FieldDataset, name: str, field: Field, until: float | None
) -> FieldPlan:
    """Return the plan on a field, which is a record `until` then, or else a snapshot."""
    asked, error = scenario.section.time, scenario.study.document.error
    clock, known = Clock(scenario.study, fitted.timing), field.times
    start = clock.read(("time", "start"), asked.start) if asked.start else float(known[0])
    origin = start if scenario.initial or until is None else float(known[0])
    stop = start + np.ptp(known) if until is None else until
    stop = clock.read(("time", "stop"), asked.stop) if asked.stop else stop
    if start < origin:
        raise error(("time", "start"), f"the field begins at t = {origin:g}")
    if stop <= start:
        raise error(("time", "stop"), f"it must lie after the start, {start:g}")
    most = max(_MOST_ROWS // math.prod(field.shape[1:]), 2)
    usual = float(np.median(np.diff((fitted.whole if until is None else field).times)))
    step = asked.step or usual * math.ceil((stop - start) / usual / (most - 1) - ROUNDING)
    if (count := int((stop - start) / step * (1 + ROUNDING)) + 1) > most:
        raise error(("time", "step"), f"that makes {count:,} times, and this grid allows {most:,}")
    if count < 2:
        raise error(("time", "step"), f"it is longer than the span from {start:g} to {stop:g}")
    places, initial = Samples(field.space, np.empty(0)).places, {}
    for state, tree in scenario.initial.items():
        initial[state] = evaluate(tree, places) + np.zeros(field.shape[1:])
        if not np.isfinite(initial[state]).all():
            raise error(("initial", state), "it is undefined somewhere on the grid")
    times = np.maximum(decimal_steps(start, step, count), origin)
    return FieldPlan(name, field, initial, origin, times, until is not None and not initial)
