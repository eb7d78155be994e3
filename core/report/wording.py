"""Findings as sentences, for the terminal and the page alike."""

import math
from collections.abc import Iterator

from hode.core.expression.text import readable
from hode.core.findings.fit import Findings, ForecastSummary, MeasurementPlan, TruthComparison
from hode.core.findings.studies import PredictionFindings, SweepFindings
from hode.core.report.noise_wording import noise_found


def advice(findings: Findings) -> Iterator[str]:
    """Yield what to measure next."""
    for number, plan in enumerate(findings.advice):
        text = _measurement(plan)
        if plan.experiment:
            text += f" (the times and values are those of experiment {plan.experiment})"
        partly = "" if plan.settles else " That helps most, but is unlikely to settle it."
        yield f"Or {text}.{partly}" if number else f"{text[0].upper()}{text[1:]}.{partly}"


def _measurement(plan: MeasurementPlan) -> str:
    """Return a plan as an instruction."""
    if plan.kind == "longer":
        return f"record until t = {plan.until:.6g}, at the same spacing"
    if plan.kind == "state":
        *times, last = (f"{t:.6g}" for t in plan.times)
        listed = " and ".join(filter(None, [", ".join(times), last]))
        return f"measure {plan.state} at t = {listed}, as precisely as the rest"
    start = ", ".join(f"{state} = {value:g}" for state, value in plan.initial.items())
    return f"record as long again, starting from {start}"


def reasons(findings: Findings) -> Iterator[str]:
    """Yield what goes below the verdict."""
    yield from findings.reasons
    yield from findings.notes
    if findings.entered:
        yield "The reported structure is one of your candidates."
    for quantity in findings.conserved:
        yield (
            f"{readable(quantity)} is conserved, so some structures are identical along these "
            "data. The simplest stands for them."
        )
    if findings.segments > 1:
        yield f"The record is chaotic: it was fitted and scored in {findings.segments} segments."
    if dosed := dict.fromkeys(findings.doses):
        yield f"Doses are added to {' and '.join(dosed)}, on top of the equations."
    if findings.solver == "Radau":
        yield "The equations were solved implicitly, by Radau IIA, as stiff ones need."
    yield from noise_found(findings)
    if not findings.refitted and findings.front:
        yield (
            "The equations are those of the front that the default's ranking favours, without a "
            "refit. The verdict and the alternatives come from the default's own search."
        )
    elif not findings.refitted:
        yield (
            "The equations are the recipe's, without a refit. The verdict and the alternatives "
            "come from refitting and improving its candidates."
        )


def remarks(findings: Findings) -> Iterator[str]:
    """Yield what goes below the errors."""
    if (residual := findings.scores.residual) is not None:
        which = "equations" if findings.refitted else "best refitted equations"
        yield f"On held-out parts, the {which} leave a relative residual of {residual:.2g}."
    if failed := findings.failed_draws:
        yield f"{failed} of the plausible models could not be fitted; the bands leave them out."
    if findings.forecast:
        yield from _on_forecast(findings.forecast)
    if truth := findings.truth:
        yield from _on_recovery(truth)
        if truth.on_front is not None and not findings.refitted:
            share = f"{truth.on_front} of {len(findings.evolution)}"
            yield f"The true system is on the front in {share} runs of the evolution."


def _on_forecast(forecast: ForecastSummary) -> Iterator[str]:
    """Yield how the forecast was made, and where it failed."""
    if kinds := forecast.boundary:
        axes = {k: [axis for axis in kinds if kinds[axis] == k] for k in kinds.values()}
        listed = ", and ".join(f"{kind} in {', '.join(own)}" for kind, own in axes.items())
        yield f"Boundary values are {listed}."
    if forecast.held_out and (refitted := forecast.held_out.refitted):
        yield f"For each held-out experiment, nothing was fitted but {', '.join(refitted)}."
    if forecast.limit:
        yield f"No forecast goes beyond the data: {forecast.limit}."
    for name, why in forecast.diverged.items():
        yield f"The forecast of the {name} diverged: {why}."
    yield from _on_divergence(forecast.diverged_share)


def _on_divergence(share: float | None) -> Iterator[str]:
    """Yield how many draws the bands lack, if any."""
    if share:
        yield f"{share:.0%} of the plausible models diverge by the end; the bands leave them out."


def _on_recovery(truth: TruthComparison) -> Iterator[str]:
    """Yield whether the equations are the true ones."""
    if (error := truth.coefficient_error) is None:
        return
    if error == math.inf:
        but = ", but one of the alternatives does" if truth.listed else ""
        yield f"The equations do not have the true terms{but}."
    elif error == 0:
        yield "The equations are exactly the true ones."
    else:
        yield f"The equations have the true terms, with relative errors up to {error:.2g}."


def verdict_caveats(findings: Findings) -> Iterator[str]:
    """Yield what the verdict of a fit means for a prediction from it."""
    if findings.verdict == "poor-fit":
        yield (
            "The verdict is poor-fit: the equations do not explain their own data, and the bands "
            "do not allow for that."
        )
    if findings.verdict == "approximate":
        yield (
            "The verdict is approximate: the equations are not the whole truth, and may miss by "
            "more than their bands, above all under new conditions."
        )


def prediction_remarks(findings: PredictionFindings) -> Iterator[str]:
    """Yield all that limits the trust in a prediction."""
    if findings.diverged:
        yield f"The prediction diverged: {findings.diverged}."
    yield from _on_divergence(findings.diverged_share)
    yield from findings.notes


def prediction_title(findings: PredictionFindings) -> str:
    """Return what was solved."""
    which = f"alternative {findings.alternative}" if findings.alternative else "the equations"
    source = findings.source or "a result"
    return f"{findings.rows} rows from {which} of {source}, whose verdict is {findings.verdict}"


def sweep_title(findings: SweepFindings) -> str:
    """Return what the table of a sweep holds."""
    medians = ", median over the draws" if findings.summary[0].draws > 1 else ""
    return f"Accumulated RMSE in a sliding window of {findings.points} points{medians}"
