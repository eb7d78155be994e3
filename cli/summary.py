"""Results as text for people."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from hode.core.expression.text import DIGITS, readable
from hode.core.report import findings

_WIDTH = 100
_ALTERNATIVES_SHOWN = 4
_TERMS_SHOWN = 12
_FRONT_SHOWN = 6
_HEADLINE = 70


def columns(rows: Iterable[Sequence[str]], indent: str = "  ") -> Iterator[str]:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield (indent + "  ".join(map(str.ljust, row, widths))).rstrip()


def _sections(sections: Iterable[tuple[str, Iterable[str]]]) -> str:
    blocks = [(title, list(lines)) for title, lines in sections]
    return "\n\n".join("\n".join([title, *lines]) for title, lines in blocks if lines)


def _wrapped(sentences: Iterable[str]) -> Iterator[str]:
    for sentence in sentences:
        yield textwrap.fill(
            sentence, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )


def _equations(result: dict[str, Any]) -> Iterator[str]:
    sides = list(findings.sides(result, result))
    width = max((len(left) for left, _ in sides), default=0)
    return (f"  {left:<{width}} = {readable(right)}" for left, right in sides)


def _laws(laws: dict[str, str], digits: int = DIGITS) -> str:
    return ";  ".join(f"{name} = {readable(text, digits)}" for name, text in laws.items())


def show_result(result: dict[str, Any]) -> str:
    if "rows" in result:
        made = f"{result['rows']} rows of {', '.join(result['observed'])}"
        text = f"Simulated {made}: {Path(result['run'], result['data'])}"
    elif "summary" in result:
        text = _sections([(findings.sweep_title(result), columns(findings.sweep(result)))])
    else:
        text = _sections(_fit(result))
    return f"{text}\n\nRun:    {result['run']}\nReport: {Path(result['run'], 'report.html')}"


def _fit(result: dict[str, Any]) -> Iterator[tuple[str, Iterable[str]]]:
    verdict = result.get("verdict")
    yield "Equations", _equations(result)
    if "front" not in result:
        yield "Learned", (f"  {_laws({n: law})}" for n, law in result.get("unknowns", {}).items())
    yield "Coefficients", columns(findings.coefficients(result))
    yield "Estimates", columns(findings.estimates(result))
    yield f"Verdict: {verdict}", _wrapped(findings.reasons(result))
    rivals = result.get("alternatives", [])[: _ALTERNATIVES_SHOWN * (verdict != "determined")]
    rows = [
        (f"{r['weight']:4.0%}", _laws(r["unknowns"], 3)) for r in rivals if r["weight"] >= 0.005
    ]
    yield "Alternatives", columns(rows)
    yield "What to measure next", _wrapped(findings.advice(result))
    if "front" in result:
        shown = _worth_showing(result)
        some = f", {len(shown)} of {len(result['front'])} systems" * (shown != result["front"])
        yield f"Pareto front{some}", columns(findings.front(result | {"front": shown}))
    for name, table in result.get("per_member", {}).items():
        title = f"Terms of {name}, by regression on each of {len(table['members'])} members"
        yield title, columns(islice(findings.terms(table), 1 + _TERMS_SHOWN))
    errors = list(columns(findings.errors(result)))
    yield "Errors" + " (RMSE)" * bool(errors), [*errors, *_wrapped(findings.remarks(result))]


def _worth_showing(result: dict[str, Any]) -> list[dict[str, Any]]:
    """The systems of the front with the largest falls in error, and the reported one."""
    front = result["front"]
    falls = [0.0, *(b["error"] / a["error"] for a, b in pairwise(front))]
    falls = [
        0.0 if e["complexity"] == result["complexity"] else f
        for e, f in zip(front, falls, strict=True)
    ]
    return [
        front[i] for i in sorted(sorted(range(len(front)), key=falls.__getitem__)[:_FRONT_SHOWN])
    ]


def show_inputs(inputs: dict[str, Any]) -> str:
    listed = inputs.get("discover", {}).items()
    rows = [(key.replace("_", " "), ", ".join(names)) for key, names in listed if names]
    data = _field(inputs["field"]) if "field" in inputs else _table(inputs)
    text = _sections([("Discover", columns(rows)), *data])
    return f"{text}\n\n{inputs['name']} is ready to {inputs['ready_to']}."


def _times(data: dict[str, Any], *more: str) -> Iterator[str]:
    return _wrapped(
        [
            *[f"t counts days since {data['origin']}"] * bool(data["origin"]),
            *more,
            "training from t = {:g} to {:g}".format(*data["train"]),
            f"forecast until t = {data['until']:g}",
        ]
    )


def _field(field: dict[str, Any]) -> Iterator[tuple[str, Iterable[str]]]:
    span = "from {:g} to {:g}".format
    rows = [
        (
            axis,
            f"{entry['points']} {'even' if entry['even'] else 'uneven'} points",
            span(*entry["range"]),
        )
        for axis, entry in field["axes"].items()
    ]
    rows += [(name, "on that grid", span(*limits)) for name, limits in field["ranges"].items()]
    yield f"Field from {field['file'] or 'the truth section'}", columns(rows)
    yield "Times", _times(field) if field["train"] else ["  none: the field is steady"]


def _table(inputs: dict[str, Any]) -> Iterator[tuple[str, Iterable[str]]]:
    data = inputs["data"]

    def bounds(entry: dict[str, float | None]) -> str:
        return ", ".join(f"{key} {value:g}" for key, value in entry.items() if value is not None)

    def measured(name: str, entry: dict[str, Any]) -> tuple[str, ...]:
        formula = "" if entry["formula"] == name else f" = {readable(entry['formula'])}"
        source = f"column '{entry['column']}'" if "column" in entry else ""
        span = "from {:g} to {:g}".format(*entry["range"]) if "range" in entry else ""
        counts = f"{entry['train']} to train on", span, f"{entry['validation']} to validate"
        return name + formula, source, *counts

    states = [
        (state, "hidden" if state in inputs["hidden"] else "measured", f"starts at {start}")
        for state, text in inputs["initial"].items()
        for start in ["an estimated value" if text.endswith("(0)") else readable(text)]
    ]
    values = [(name, "fixed", f"{value:g}") for name, value in inputs["fixed"].items()]
    values += [(name, "estimated", bounds(entry)) for name, entry in inputs["estimated"].items()]
    if "discover" not in inputs:
        yield "Equations", _equations(inputs)
        yield "Unknown", (f"  {n}({', '.join(args)})" for n, args in inputs["unknown"].items())
        yield "States", columns(states)
        yield "Parameters", columns(values)
    title = f"Data from {data['file'] or 'the truth section'}, with {inputs['noise']} noise"
    yield title, columns(measured(*item) for item in data["observed"].items())
    yield "Times", _times(data, f"the initial values hold at t = {data['start']:g}")


def show_runs(runs: list[dict[str, Any]]) -> str:
    rows = [("run", "command", "status", "verdict", "result")]
    for run in runs:
        result = run.get("result") or {}
        headline = textwrap.shorten(
            run.get("error") or _headline(result), _HEADLINE, placeholder=" ..."
        )
        rows.append(
            (run["run"], run.get("command", ""), run["status"], result.get("verdict", ""), headline)
        )
    return "\n".join(columns(rows, indent=""))


def _headline(result: dict[str, Any]) -> str:
    if result.get("unknowns"):
        return _laws(result["unknowns"], 3)
    if "rows" in result:
        return f"{result['rows']} rows"
    if "cells" in result:
        return f"{len(result['cells'])} cells"
    values = [
        f"{name} = {entry['value']:.4g}" for name, entry in result.get("parameters", {}).items()
    ]
    scores = result.get("scores", {})
    rmse = scores.get("train_rmse", scores.get("network_train_rmse"))
    return ", ".join(values if rmse is None else [f"RMSE {rmse:.3g}", *values])
