"""What was found about the noise of a field, as findings."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from hode.core.analysis.noise_description import COARSE
from hode.core.data.field import FieldDataset
from hode.core.findings.noise import NoiseDescription, NoiseGrowth, Outlier
from hode.core.model.noise import NoiseModel
from hode.core.model.system import TIME
from hode.core.smoothing.filtered_field import FilteredField, FilteredVariable

_MOST_LISTED = 1000  # outliers; a large field may have a hundred times as many


def describe_field_noise(
    kinds: Mapping[str, NoiseModel],
    fields: Sequence[FieldDataset],
    filtered: Sequence[FilteredField],
) -> dict[str, Any]:
    """Return the fields of the findings that speak of the noise, from each training window."""
    models = {
        name: _of_variable(kind, [one.variables[name] for one in filtered])
        for name, kind in kinds.items()
    }
    every = (
        outlier
        for data, one in zip(fields, filtered, strict=True)
        for name, variable in one.variables.items()
        for outlier in _outliers(data, name, variable)
    )
    return {
        "noise": {name: model.sd for name, model in models.items()},
        "noise_grows": any(model.growth for model in models.values()),
        "noise_model": models,
        "outliers": list(islice(every, _MOST_LISTED)),
    }


def _of_variable(kind: NoiseModel, each: Sequence[FilteredVariable]) -> NoiseDescription:
    """Return the noise of one variable. Its structure is that of the largest experiment."""
    largest = max(each, key=lambda one: one.count)
    (_, growth, lengths, factor, pattern), axes = largest.noise, largest.measured.axes
    pairs = zip(axes.items(), lengths, strict=False)
    spans = {axis: length * np.diff(x).mean() for (axis, x), length in pairs if length > 1}
    return NoiseDescription(
        kind=kind.name,
        sd=np.average([one.noise.sd**2 for one in each], weights=[x.count for x in each]) ** 0.5,
        growth=growth and NoiseGrowth(factor=factor, **growth._asdict()),
        fixed_pattern=pattern or None,
        rounding=largest.step if largest.step > COARSE * largest.noise.sd else None,
        correlation_lengths=spans or None,
        outliers=sum(len(one.outliers) for one in each),
    )


def _outliers(data: FieldDataset, name: str, variable: FilteredVariable) -> Iterator[Outlier]:
    """Yield each measurement of a variable that was set aside."""
    samples = variable.measured
    for index in variable.outliers:
        each = samples.places.items()
        place = {axis: np.broadcast_to(x, samples.values.shape).flat[index] for axis, x in each}
        yield Outlier(
            line=data.lines and data.lines.at(list(place.values())),
            quantity=name,
            value=samples.values.flat[index],
            time=place.pop(TIME, None),
            place=place,
            experiment=data.name or None,
        )
