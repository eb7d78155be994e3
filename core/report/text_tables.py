"""Findings as rows of text, for the terminal and the page alike."""

import math
import statistics
from collections.abc import Iterable, Iterator

from hode.core.expression.text import DIGITS, readable
from hode.core.findings.estimates import DerivedValue, FittedExperiment, FittedValue
from hode.core.findings.fit import Findings, MemberRegression
from hode.core.findings.studies import SweepFindings, SweepRow
from hode.core.findings.systems import FrontSystem, RankedSystem
from hode.core.model.system import initial_name
from hode.core.report.systems import ALL_DIGITS, equations_of

TextRow = list[str]


def values_of(holder: Findings | FittedExperiment) -> dict[str, FittedValue]:
    """Return the parameters, and the initial values under names such as `x(0)`."""
    return {**holder.parameters, **{initial_name(s): x for s, x in holder.initial.items()}}


def estimates(findings: Findings) -> Iterator[TextRow]:
    """Yield each estimated parameter and initial value."""
    for name, entry in values_of(findings).items():
        if entry.estimated is False:
            continue
        if entry.per_experiment and len(findings.experiments) > 1:
            values = [values_of(one)[name].value for one in findings.experiments]
            yield [name, *_over_experiments(values)]
        else:
            yield [name, *_with_error(entry, findings.digits)]


def population(findings: Findings) -> Iterator[TextRow]:
    """Yield a header, then each spread between subjects, and each correlation."""
    if not findings.population:
        return
    yield ["", "spread (SD)", "", "shrinkage"]
    for name, entry in _varying(findings).items():
        if not entry.sd:
            yield [name, "0", "not supported by the data", ""]
            continue
        scale = "of the logarithm" if entry.distribution == "lognormal" else ""
        yield [
            name,
            f"{entry.sd:.3g} {_plus_minus(entry.sd_stderr)}",
            scale,
            f"{entry.shrinkage:.0%}",
        ]
    for one in findings.population.correlations:
        yield [
            " and ".join(one.between),
            f"{one.value:.2f} {_plus_minus(one.stderr)}",
            "correlation",
            "",
        ]


def _varying(findings: Findings) -> dict[str, FittedValue]:
    """Return the estimates and the numbers of laws that have a random effect."""
    terms = (term for law in findings.coefficients.values() for term in law)
    numbers = {str(one.name): one for term in terms for one in (term, *term.constants)}
    return {name: x for name, x in (values_of(findings) | numbers).items() if x.distribution}


def fixed(findings: Findings) -> Iterator[TextRow]:
    """Yield each fixed parameter."""
    return ([name, f"{value:.{ALL_DIGITS}g}", "fixed"] for name, value in findings.fixed.items())


def given_initial(findings: Findings) -> Iterator[TextRow]:
    """Yield each initial value that was not estimated, unless there are several experiments."""
    for state, entry in findings.initial.items():
        if not (entry.estimated or findings.experiments):
            yield [initial_name(state), f"{entry.value:.{findings.digits}g}", "given"]


def derived(findings: Findings) -> Iterator[TextRow]:
    """Yield each derived quantity."""
    for name, entry in findings.derived.items():
        if entry.per_experiment and len(findings.experiments) > 1:
            values = [one.derived[name].value for one in findings.experiments]
            yield [name, *_over_experiments(values)]
        else:
            yield [name, f"{entry.value:.{DIGITS}g}", _derived_remark(entry)]


def coefficients(findings: Findings) -> Iterator[TextRow]:
    """Yield each term of the laws with its coefficient, and then the constants inside it."""
    for unknown, terms in findings.coefficients.items():
        for place, entry in enumerate(terms):
            value, error = _with_error(entry, findings.digits)
            remark = f"exactly; if fitted, {error}" if entry.held else error
            term = readable(entry.form, ALL_DIGITS) if entry.form else readable(entry.term, 3)
            yield ["" if place else unknown, entry.name or "", term, value, remark]
            for own in entry.constants:
                yield ["", own.name or "", "  a constant in it", *_with_error(own, findings.digits)]


def experiments(findings: Findings) -> Iterator[TextRow]:
    """Yield a header, then what differs between the experiments."""
    own = [name for name, entry in values_of(findings).items() if entry.per_experiment]
    own += [name for name, entry in _varying(findings).items() if entry.sd]
    for first in findings.experiments[:1]:
        yield ["", *first.covariates, *own, *first.derived, "RMSE"]
    for entry in findings.experiments:
        covariates = (f"{value:.{DIGITS}g}" for value in entry.covariates.values())
        values = (" ".join(_with_error(values_of(entry)[name], findings.digits)) for name in own)
        formulas = (
            f"{x.value:.{DIGITS}g} {_plus_minus(x.stderr or None)}".strip()
            for x in entry.derived.values()
        )
        yield [
            entry.name,
            *covariates,
            *map(str.strip, values),
            *formulas,
            error_text(entry.train_rmse),
        ]


def ranking_header(findings: Findings) -> TextRow:
    """Return the titles of `ranking_row`."""
    scores = ["residual"] if findings.space else ["RMSE", "validation"][: len(_parts(findings))]
    return ["", "weight", *scores]


def ranking_row(findings: Findings, system: RankedSystem, place: int) -> TextRow:
    """Return a system's place among the alternatives, its posterior probability and its errors."""
    scores = system.scores
    errors = [scores.train_rmse, scores.validation_rmse][: len(_parts(findings))]
    texts = (
        "" if x is None else error_text(x)
        for x in ([scores.residual] if findings.space else errors)
    )
    label = f"{place or 'reported'}{' (yours)' if system.entered else ''}"
    return [label, weight_text(system.weight), *texts]


def weight_text(weight: float | None) -> str:
    """Return a posterior probability."""
    return f"{weight:.1%}" if weight and weight >= 0.001 else "< 0.1%"


def front(findings: Findings, systems: Iterable[FrontSystem]) -> Iterator[TextRow]:
    """Yield a header, then a row for each equation of each system."""
    yield ["tokens", "error", "equations"]
    for system in systems:
        numbers = [str(system.complexity), f"{system.error:.2g}"]
        for equation in equations_of(system, 3, bool(findings.space)):
            yield [*numbers, equation.text]
            numbers = ["", ""]


def errors(findings: Findings) -> Iterator[TextRow]:
    """Yield a header, then RMSEs."""
    scores, parts = findings.scores, _parts(findings)
    rows = {
        "equations": [scores.train_rmse, scores.validation_rmse],
        "network": [scores.network_train_rmse, scores.network_validation_rmse],
    }
    truth = findings.truth
    for kind, against in (
        [("equations", truth.equations), ("network", truth.network)] if truth else []
    ):
        for state in findings.hidden:
            values = [against.get(f"{part}_rmse", {}).get(state) for part in parts]
            if None not in values:
                rows[f"{kind}, against the true {state}"] = values
    if rows := {name: values for name, values in rows.items() if values[0] is not None}:
        yield ["", *parts]
        yield from ([name, *map(error_text, values[: len(parts)])] for name, values in rows.items())


def terms(table: MemberRegression) -> Iterator[TextRow]:
    """Yield a header, then how often each term came up in regression on each member."""
    yield ["term", "frequency", "mean", "std"]
    for row in table.terms:
        numbers = f"{row.frequency:.0%}", f"{row.mean:.{DIGITS}g}", f"{row.std:.2g}"
        yield [readable(row.term, 3), *numbers]


def sweep(findings: SweepFindings) -> Iterator[TextRow]:
    """Yield a header, then each window and noise level. Errors are of hidden states, if known."""
    summary, first = findings.summary, findings.summary[0]
    counts = [k for k in ("recovered", "listed", "determined") if getattr(first, k) is not None]
    counts += [k for k in ("determined_but_wrong", "failed") if any(getattr(r, k) for r in summary)]
    scored = dict.fromkeys(
        (kind, name) for r in summary for kind, own in r.accumulated_rmse.items() for name in own
    )
    shown = [pair for pair in scored if pair[1] in findings.hidden] or list(scored)
    titles = [key.replace("_", " ") for key in counts] + [f"{name}: {k}" for k, name in shown]
    yield ["window", *([] if first.noise is None else ["noise"]), *titles]
    for row in summary:
        cells = [f"{row.window:g}", *([] if row.noise is None else [f"{100 * row.noise:g}%"])]
        cells += [f"{getattr(row, key)} of {row.draws}" for key in counts]
        yield [*cells, *(_accumulated(row, kind, name) for kind, name in shown)]


def error_text(value: float | None) -> str:
    """Return an RMSE."""
    return f"{value:.3g}" if value is not None and math.isfinite(value) else "diverged"


def _parts(findings: Findings) -> list[str]:
    """Return the parts of the record that have scores."""
    validated = findings.forecast and findings.forecast.validation_rows
    return ["train", "validation"] if validated else ["train"]


def _with_error(entry: FittedValue, digits: int) -> TextRow:
    """Return a value, and its standard error with any profile likelihood interval."""
    remark = _plus_minus(entry.stderr)
    if entry.profile:
        remark += f"; by profile likelihood, {_interval(entry.profile.lower, entry.profile.upper)}"
    return [f"{entry.value:.{digits}g}", remark]


def _derived_remark(entry: DerivedValue) -> str:
    """Return the standard error and the interval of a derived quantity."""
    if entry.lower is None or entry.upper is None or entry.stderr in (0, math.inf):
        return "" if entry.stderr == 0 else _plus_minus(entry.stderr)
    return f"{_plus_minus(entry.stderr)}; {_interval(entry.lower, entry.upper)}"


def _plus_minus(stderr: float | None) -> str:
    """Return a standard error, or what its absence means."""
    if stderr is None or math.isnan(stderr):
        return ""
    return "not determined" if stderr == math.inf else f"± {float(f'{stderr:.2g}'):g}"


def _interval(lower: float, upper: float) -> str:
    """Return a 95% interval, with enough digits to tell its ends apart."""
    if math.isnan(lower) and math.isnan(upper):
        return "not identifiable"
    if math.isnan(lower) or math.isnan(upper):
        side = f"at most {upper:.3g}" if math.isnan(lower) else f"at least {lower:.3g}"
        return f"{side} (95%), with no other limit"
    ratio = max(abs(lower), abs(upper)) / (upper - lower) if upper > lower else 1.0
    digits = max(3, 2 + math.ceil(math.log10(ratio)))
    return f"95% interval {lower:.{digits}g} to {upper:.{digits}g}"


def _over_experiments(values: list[float]) -> TextRow:
    """Return the median and the range of what each experiment has its own value of."""
    spread = f"the median; from {min(values):.3g} to {max(values):.3g} by experiment"
    return [f"{statistics.median(values):.{DIGITS}g}", spread]


def _accumulated(row: SweepRow, kind: str, name: str) -> str:
    """Return one accumulated RMSE of a sweep, and how many draws diverged."""
    if kind not in row.accumulated_rmse:
        return "failed"
    text, diverged = error_text(row.accumulated_rmse[kind][name]), row.diverged[kind]
    if not diverged or row.draws == 1:
        return text
    return f"diverged in {diverged}" if text == "diverged" else f"{text} (diverged in {diverged})"
