"""The noise model of a fit, and its outliers, as findings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hode.core.findings.noise import (
    NoiseCorrelation,
    NoiseDescription,
    NoiseGrowth,
    Outlier,
    ProcessNoiseDescription,
)
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.solution import CheckedSolution

COARSE = 2.0  # standard deviations of the noise: a finer step adds little to it


def describe_noise(problem: Problem, checked: CheckedSolution) -> dict[str, Any]:
    """Return the fields of the findings that speak of the noise."""
    observation, fit = problem.observation, checked.solution.fit
    sizes = observation.assumed_sd(checked.noise if problem.independent else fit.noise)
    names = [quantity.name for quantity in problem.model.observed]
    found = {
        "noise": dict(zip(names, sizes, strict=True)),
        "noise_grows": observation.structure.grows,
        "noise_model": {name: _of_quantity(problem, j, sizes[j]) for j, name in enumerate(names)},
        "outliers": sorted(_outliers(problem), key=lambda one: one.line or 0),
    }
    return found | (
        {"process_noise": _process(problem, fit)} if observation.structure.process else {}
    )


def _of_quantity(problem: Problem, j: int, sd: float) -> NoiseDescription:
    """Return the noise of one quantity, whose typical size is `sd`."""
    observation, record = problem.observation, problem.record
    (growth, correlation), kind = observation.structure.quantities[j], observation.noise[j]
    step = record.steps[j] if kind.inferred else 0.0
    timed = correlation and not correlation.is_rounding
    return NoiseDescription(
        kind=kind.name,
        sd=sd,
        growth=growth and NoiseGrowth(factor=sd / observation.typical_sd[j], **growth._asdict()),
        correlation=NoiseCorrelation(share=correlation.share, time=correlation.time)
        if correlation and timed
        else None,
        rounding=step if step > COARSE * sd else None,
        outliers=int(record.set_aside[:, j].sum()),
        censored=int(observation.limits[:, j].sum()) or None,
        dispersion=observation.dispersion[j] if kind.dispersed else None,
    )


def _process(problem: Problem, fit: Fit) -> dict[str, ProcessNoiseDescription]:
    """Return the process noise of each state."""
    process = problem.observation.structure.process
    assert process is not None
    sizes = problem.process_sd(fit, process)
    powers = process.power * (np.ptp(process.relative_sd(fit.nodes), axis=1) > 0)
    columns = zip(problem.model.states, sizes, powers, strict=True)
    return {state: ProcessNoiseDescription(sd=sd, power=power) for state, sd, power in columns}


def _outliers(problem: Problem) -> Iterator[Outlier]:
    """Yield each measurement that is set aside."""
    record = problem.record
    for row, j in np.argwhere(record.set_aside).tolist():
        yield Outlier(
            line=None if record.lines is None else int(record.lines[row, j]),
            quantity=problem.model.observed[j].name,
            value=record.as_read[row, j],
            time=record.times[row],
            experiment=record.experiments[record.experiment[row]].name or None,
        )
