"""Results as text for people."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hode.core.expression.parse import ExpressionError, parse
from hode.core.expression.text import to_text

_DIGITS = 5
_WIDTH = 100
_ALTERNATIVES_SHOWN = 4
_HEADLINE = 70


def readable(expression: str, digits: int = _DIGITS) -> str:
    try:
        return to_text(parse(expression), digits)
    except ExpressionError:  # definitions written out can exceed the limits on input
        return expression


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


def _equations(equations: dict[str, str]) -> Iterator[str]:
    width = max(map(len, equations), default=0) + len("d/dt")
    return (f"  {f'd{s}/dt':<{width}} = {readable(text)}" for s, text in equations.items())


def _laws(laws: dict[str, str], digits: int = _DIGITS) -> str:
    return ";  ".join(f"{name} = {readable(text, digits)}" for name, text in laws.items())


def show_result(result: dict[str, Any]) -> str:
    if "rows" in result:
        made = f"{result['rows']} rows of {', '.join(result['observed'])}"
        return f"Simulated {made}: {Path(result['run'], result['data'])}\n\nRun: {result['run']}"
    laws, verdict = result.get("unknowns", {}), result.get("verdict")
    rivals = result.get("alternatives", [])[: _ALTERNATIVES_SHOWN * (verdict != "determined")]
    text = _sections(
        [
            ("Equations", _equations(result.get("equations", {}))),
            ("Learned", (f"  {_laws({name: law})}" for name, law in laws.items())),
            ("Estimates", columns(_estimates(result))),
            (f"Verdict: {verdict}", _wrapped([*result.get("reasons", []), *_remarks(result)])),
            (
                "Alternatives",
                columns(
                    (f"{r['weight']:4.0%}", _laws(r["unknowns"], 3))
                    for r in rivals
                    if r["weight"] >= 0.005
                ),
            ),
            ("Errors (RMSE)", _errors(result)),
        ]
    )
    return f"{text}\n\nRun: {result['run']}"


def _estimates(result: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    initial = {f"{s}(0)": entry for s, entry in result["initial"].items() if "stderr" in entry}
    for name, entry in (result["parameters"] | initial).items():
        error = entry.get("stderr", math.nan)
        remark = "not determined" if error is None else f"± {error:.2g}" * math.isfinite(error)
        yield name, f"{entry['value']:.{_DIGITS}g}", remark


def _remarks(result: dict[str, Any]) -> Iterator[str]:
    for quantity in result.get("conserved", []):
        yield (
            f"{readable(quantity)} is conserved, so some structures are identical along these "
            "data. The simplest stands for them."
        )
    if result.get("segments", 1) > 1:
        yield f"The record is chaotic: it was fitted and scored in {result['segments']} segments."


def _errors(result: dict[str, Any]) -> Iterator[str]:
    scores, forecast = result["scores"], result.get("forecast", {})
    parts = ["train", "validation"] if forecast.get("validation_rows") else ["train"]

    def cells(values: Iterable[float | None]) -> list[str]:
        return ["diverged" if value is None else f"{value:.3g}" for value in values]

    rows = [["", *parts]]
    for name, prefix in (("equations", ""), ("network", "network_")):
        if f"{prefix}train_rmse" in scores:
            rows.append([name, *cells(scores[f"{prefix}{part}_rmse"] for part in parts)])
    for name, errors in result.get("truth", {}).items():
        for state in result["hidden"]:
            if all(state in errors.get(f"{part}_rmse", {}) for part in parts):
                values = cells(errors[f"{part}_rmse"][state] for part in parts)
                rows.append([f"{name}, against the true {state}", *values])
    yield from columns(rows)
    diverged = forecast.get("diverged", {})
    yield from _wrapped(f"Forecast of the {name}: {why}." for name, why in diverged.items())


def show_inputs(inputs: dict[str, Any]) -> str:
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
    times = [
        *[f"t counts days since {data['origin']}"] * bool(data["origin"]),
        f"the initial values hold at t = {data['start']:g}",
        "training from t = {:g} to {:g}".format(*data["train"]),
        f"forecast until t = {data['until']:g}",
    ]
    text = _sections(
        [
            ("Equations", _equations(inputs["equations"])),
            ("Unknown", (f"  {n}({', '.join(args)})" for n, args in inputs["unknown"].items())),
            ("States", columns(states)),
            ("Parameters", columns(values)),
            (
                f"Data from {data['file'] or 'the truth section'}, with {inputs['noise']} noise",
                columns(measured(*item) for item in data["observed"].items()),
            ),
            ("Times", _wrapped(times)),
        ]
    )
    return f"{text}\n\n{inputs['name']} is ready to run."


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
    values = [
        f"{name} = {entry['value']:.4g}" for name, entry in result.get("parameters", {}).items()
    ]
    scores = result.get("scores", {})
    rmse = scores.get("train_rmse", scores.get("network_train_rmse"))
    return ", ".join(values if rmse is None else [f"RMSE {rmse:.3g}", *values])
