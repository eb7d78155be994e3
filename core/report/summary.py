"""Findings as text for a terminal."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

from hode.core.expression.text import to_text
from hode.core.findings.fit import Findings
from hode.core.findings.studies import AnyFindings, PredictionFindings, Simulation, SweepFindings
from hode.core.findings.systems import FrontSystem
from hode.core.report import text_tables, wording
from hode.core.report.layout import TextSection, aligned, columns, sections, wrapped
from hode.core.report.systems import (
    ALL_DIGITS,
    EquationLine,
    laws_of,
    learned_laws,
    reported_equations,
)

NOTABLE_WEIGHT = 0.005

_ALTERNATIVES_SHOWN = 4
_TERMS_SHOWN = 12
_EXPERIMENTS_SHOWN = 12
_FRONT_SHOWN = 6


def as_text(findings: AnyFindings) -> str:
    """Return what the command line prints."""
    if isinstance(findings, Simulation):
        text = f"Simulated {findings.rows} rows of {', '.join(findings.observed)}"
    elif isinstance(findings, PredictionFindings):
        remarks = wrapped(wording.prediction_remarks(findings))
        text = "\n".join([f"Predicted {wording.prediction_title(findings)}.", *remarks])
    elif isinstance(findings, SweepFindings):
        text = sections([(wording.sweep_title(findings), columns(text_tables.sweep(findings)))])
    else:
        text = sections(_fit(findings))
    if not (run := findings.run):
        return text
    places = [f"Run:    {run}", f"Report: {Path(run, 'report.html')}"]
    if isinstance(findings, Simulation | PredictionFindings):
        places.append(f"Data:   {Path(run, findings.data)}")
    return "\n".join([text, "", *places])


def _fit(findings: Findings) -> Iterator[TextSection]:
    """Yield the sections of a fit."""
    yield "Equations", _lines(reported_equations(findings))
    yield "Learned", _lines(learned_laws(findings))
    yield "Coefficients", columns(text_tables.coefficients(findings))
    population = findings.population
    yield "Typical values" if population else "Estimates", columns(text_tables.estimates(findings))
    if population:
        yield f"Between {population.subjects} subjects", columns(text_tables.population(findings))
    yield (
        "Fixed",
        wrapped(filter(None, [", ".join(f"{n} = {x}" for n, x, _ in text_tables.fixed(findings))])),
    )
    yield "Derived", columns(text_tables.derived(findings))
    rows = islice(text_tables.experiments(findings), 1 + _EXPERIMENTS_SHOWN)
    yield "Experiments" + _some(_EXPERIMENTS_SHOWN, len(findings.experiments)), columns(rows)
    yield f"Verdict: {findings.verdict}", wrapped(wording.reasons(findings))
    yield "Alternatives", columns(_alternatives(findings))
    yield "What to measure next", wrapped(wording.advice(findings))
    if findings.front:
        title = "Pareto front" + _some(_FRONT_SHOWN, len(findings.front), " systems")
        yield title, columns(text_tables.front(findings, _worth_showing(findings)))
    for name, table in findings.per_member.items():
        title = f"Terms of {name}, by regression on each of {len(table.members)} members"
        yield title, columns(islice(text_tables.terms(table), 1 + _TERMS_SHOWN))
    errors = list(columns(text_tables.errors(findings)))
    yield "Errors (RMSE)" if errors else "Errors", [*errors, *wrapped(wording.remarks(findings))]


def _lines(equations: Iterable[EquationLine]) -> Iterator[str]:
    """Yield equations, aligned."""
    return aligned((one.left_text, to_text(one.right, ALL_DIGITS)) for one in equations)


def _some(most: int, count: int, noun: str = "") -> str:
    """Return the end of a title whose section leaves some out."""
    return f", {most} of {count}{noun}" if count > most else ""


def _alternatives(findings: Findings) -> Iterator[list[str]]:
    """Yield a header, then the rivals of an undecided result, and the user's own candidates."""
    rivals = 0 if findings.verdict == "determined" else _ALTERNATIVES_SHOWN
    shown = [
        (place, one)
        for place, one in enumerate(findings.alternatives, 1)
        if one.entered or (place <= rivals and (one.weight or 0.0) >= NOTABLE_WEIGHT)
    ]
    if shown:
        yield [*text_tables.ranking_header(findings), ""]
        shown.insert(0, (0, findings))
    for place, one in shown:
        laws = ";  ".join(law.text for law in laws_of(one, one.digits))
        yield [*text_tables.ranking_row(findings, one, place), laws]


def _worth_showing(findings: Findings) -> list[FrontSystem]:
    """Return the systems of the front with the largest falls in error, and the reported one."""
    front = findings.front
    falls = [0.0, *(b.error / a.error for a, b in pairwise(front))]
    falls = [
        0.0 if e.complexity == findings.complexity else f for e, f in zip(front, falls, strict=True)
    ]
    return [
        front[i] for i in sorted(sorted(range(len(front)), key=falls.__getitem__)[:_FRONT_SHOWN])
    ]
