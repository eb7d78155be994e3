"""What was found about the noise, as sentences."""

from collections.abc import Iterator

from hode.core.findings.fit import Findings
from hode.core.findings.noise import NoiseDescription, Outlier

_LISTED = 8  # outliers in a sentence


def noise_found(findings: Findings) -> Iterator[str]:
    """Yield how the noise differs from independent errors of one size, and the outliers."""
    by_trait: dict[str, list[str]] = {}
    for name, noise in findings.noise_model.items():
        for trait in _traits(noise):
            by_trait.setdefault(trait, []).append(name)
    for trait, names in by_trait.items():
        yield f"The noise of {' and '.join(names)} {trait}."
    for name, noise in findings.noise_model.items():
        if noise.censored:
            count = "1 value" if noise.censored == 1 else f"{noise.censored} values"
            yield f"The fit takes {count} of {name} as censored, by the probability of the limit."
    if findings.noise_grows and not findings.noise_model:  # all that a run of format 1 says
        yield "The noise grows with the measured values."
    if findings.process_noise:
        yield (
            "The states have process noise: random kicks that add up over time. The curves and "
            "their bands show the path without them."
        )
    if outliers := findings.outliers:
        total = max(len(outliers), sum(noise.outliers for noise in findings.noise_model.values()))
        count = "1 outlier was" if total == 1 else f"{total} outliers were"
        more = f"; and {total - _LISTED} more" if total > _LISTED else ""
        yield f"{count} set aside: {'; '.join(map(_outlier, outliers[:_LISTED]))}{more}."


def _traits(noise: NoiseDescription) -> Iterator[str]:
    """Yield a predicate for each trait of one quantity's noise."""
    if noise.growth:
        what = "the value" if noise.growth.power == 1 else "the square root of the value"
        yield f"grows with {what}, so small values count for more"
    if lengths := noise.correlation_lengths:
        listed = " and ".join(f"{length:.2g} in {axis}" for axis, length in lengths.items())
        yield f"is correlated between neighbours, over about {listed}"
    if noise.fixed_pattern:
        yield f"has a fixed pattern: each place keeps an offset of about {noise.fixed_pattern:.2g}"
    if noise.correlation:
        yield f"is correlated over a time of about {noise.correlation.time:.2g}"
    if noise.dispersion is not None:
        yield f"is negative binomial, with a variance of mean + {noise.dispersion:.3g}*mean**2"
    if noise.rounding:
        yield f"is mostly from rounding to steps of {noise.rounding:.3g}"


def _outlier(outlier: Outlier) -> str:
    """Return an outlier with its place."""
    axes = ({} if outlier.time is None else {"t": outlier.time}) | dict(outlier.place or {})
    where = ", ".join(f"{axis} = {x:.6g}" for axis, x in axes.items())
    place = f"on line {outlier.line}" if outlier.line else f"at {where}"
    within = f" (experiment {outlier.experiment})" if outlier.experiment else ""
    return f"{outlier.quantity} = {outlier.value:.6g} {place}{within}"
