"""The input summary of `hode check`, as text for people."""

from collections.abc import Iterator
from typing import Any

from hode.core.data.timing import UNIT_NAMES
from hode.core.expression.parse import read_back
from hode.core.expression.text import readable
from hode.core.report.layout import TextSection, aligned, columns, sections, wrapped

_SIGNS = {1: "<", 0: "", -1: ">"}
_NAMES_SHOWN = 12
_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_LAYOUTS = {"grid": "on that grid", "own": "on a grid of its own", "scattered": "at {} points"}


def show_inputs(inputs: dict[str, Any]) -> str:
    """Return the text of the summary that `hode check --json` prints."""
    listed = inputs.get("discover", {}).items()
    rows = [(key.replace("_", " "), ", ".join(names)) for key, names in listed if names]
    data = _field(inputs["field"]) if "field" in inputs else _table(inputs)
    text = sections([("Discover", columns(rows)), *data])
    return f"{text}\n\n{inputs['name']} is ready to {inputs['ready_to']}."


def _times(data: dict[str, Any], *more: str) -> Iterator[str]:
    """Return the lines on the training window and the forecast, with `more` before them."""
    layout, unit = data.get("layout") or {}, UNIT_NAMES.get(data["time_unit"])
    origin = [f"t counts {unit} since {data['origin']}" if data["origin"] else f"t counts {unit}"]
    if not unit:
        stated = layout.get("stated_time_unit")
        origin = (
            [f"t is as the file has it{f', in {stated}' if stated else ''}"] if data["file"] else []
        )
    if titles := layout.get("time"):
        origin.insert(0, f"from the column {' and '.join(map(repr, titles))}")
    training = "training from t = {:g} to {:g}".format(*data["train"])
    return wrapped([*origin, *more, training, f"forecast until t = {data['until']:g}"])


def _field(field: dict[str, Any]) -> Iterator[TextSection]:
    """Yield the sections on a field's grid, values and times."""
    span = "from {:g} to {:g}".format
    rows = []
    for axis, entry in field["axes"].items():
        spacing = "even" if entry["even"] else "uneven"
        rows.append((axis, f"{entry['points']} {spacing} points", span(*entry["range"])))
    for name, points in field["points"].items():
        gaps = f", {points['missing']} missing" if points["missing"] else ""
        where = _LAYOUTS[points["layout"]].format(points["measured"])
        rows.append((name, where + gaps, span(*field["ranges"][name])))
    yield f"Field from {field['file'] or 'the truth section'}", columns(rows)
    yield "Experiments", wrapped(filter(None, [", ".join(field["experiments"])]))
    yield "Times", _times(field) if field["train"] else ["  none: the field is steady"]


def _table(inputs: dict[str, Any]) -> Iterator[TextSection]:
    """Yield the sections on an ODE model, its data and any held-out record."""
    data, each = inputs["data"], inputs["per_experiment"]

    def bounds(entry: dict[str, float | None]) -> str:
        return ", ".join(f"{key} {value:g}" for key, value in entry.items() if value is not None)

    states = []
    for state, text in inputs["initial"].items():
        kind = "hidden" if state in inputs["hidden"] else "measured"
        start = "an estimated value" if text.endswith("(0)") else _formula(text)
        states.append((state, kind, f"starts at {start}"))
    values = [(name, "fixed", f"{value:g}") for name, value in inputs["fixed"].items()]
    varying = {name: f"{kind} between subjects" for name, kind in inputs["population"].items()}
    how = dict.fromkeys(each, "estimated for each experiment") | varying
    values += [(n, how.get(n, "estimated"), bounds(x)) for n, x in inputs["estimated"].items()]
    unknowns = (
        ", ".join([f"{name}({', '.join(arguments)})", *inputs["stated"][name]])
        + (f", with numbers that are {varying[name]}" if name in varying else "")
        for name, arguments in inputs["unknown"].items()
    )
    if "discover" not in inputs:
        equations = ((f"d{s}/dt", _formula(x)) for s, x in inputs["equations"].items())
        yield "Equations", aligned(equations)
        yield "Unknown", wrapped(unknowns)
        yield "States", columns(states)
        yield "Parameters", columns(values)
    more = f" and {_count(len(data['files']) - 1, 'more file')}" if data["files"][1:] else ""
    title = f"Data from {data['file'] or 'the truth section'}{more}, with {inputs['noise']} noise"
    yield title, _record(data, held_out=False)
    yield "First rows, as read", columns(_first_rows(data))
    first = " of the first experiment" if data["experiments"] else ""
    yield "Times", _times(data, f"the initial values{first} hold at t = {data['start']:g}")
    if other := inputs.get("validation"):
        yield f"Held out, from {other['file']}", _record(other, held_out=True)


def _record(data: dict[str, Any], held_out: bool) -> Iterator[str]:
    """Yield the lines on one record: its layout, experiments, quantities and doses."""
    if layout := data["layout"]:
        sheet = f"sheet '{layout['sheet']}'" if layout["sheet"] else ""
        how = sheet or f"{_DELIMITERS[layout['delimiter']]}, a decimal {layout['decimal']}"
        rows = f"{layout['rows']} rows"
        if empty := layout["rows_without_measurements"]:
            rows += f", {empty} of them without a measurement"
        yield from wrapped([f"{how}, the header on line {layout['header_line']}; {rows}"])
    if names := layout.get("unused"):
        yield from wrapped([f"columns that are not used: {_listed(names)}"])
    if lines := layout.get("remarks"):
        yield from wrapped([f"lines that are totals or footers: {_listed(lines)}"])
    if errors := layout.get("excused"):
        cells = _count(len(errors), "cell")
        yield from wrapped([f"passed over, outside of data.train: {cells}, such as {errors[0]}"])
    if names := data["experiments"]:
        yield from wrapped([f"{_count(len(names), 'experiment')}: {_listed(names)}"])
    if names := layout.get("left_out"):
        yield from wrapped([f"left out, for lack of any measurement: {', '.join(names)}"])
    span, table = "from {:g} to {:g}".format, []
    for name, entry in data["observed"].items():
        kind = "the increment of " if entry["increment"] else ""
        formula = "" if entry["formula"] == name else f"= {kind}{_formula(entry['formula'])}"
        source = f"'{entry['column']}'" if "column" in entry else ""
        if source and entry["stated_sd"]:
            source += ", with stated SDs"
        if held_out:
            counts = f"{entry['train']} values"
        else:
            counts = f"{entry['train']} to train on, {entry['validation']} to validate"
        counts += f"; {entry['censored']} censored" if entry["censored"] else ""
        limits = span(*entry["range"]) if "range" in entry else ""
        table.append((name, source, limits, counts, formula))
    for kind in ("covariate", "input"):
        table += [(n, kind, span(*limits), "", "") for n, limits in data[f"{kind}s"].items()]
    yield from columns(table)
    for dose in data["doses"]:
        kinds = _count(dose["boluses"], "bolus"), _count(dose["infusions"], "infusion")
        lag = f", later by {dose['lag']}" if "lag" in dose else ""
        yield f"  doses into {dose['state']}: {' and '.join(kinds)}{lag}"


def _first_rows(data: dict[str, Any]) -> Iterator[list[str]]:
    """Yield a header and the first rows of the data, as cells."""
    named = bool(data["experiments"])
    if data["first_rows"]:
        header = ["t", *data["observed"]]
        yield ["experiment", *header] if named else header
    for row in data["first_rows"]:
        numbers = ["-" if x is None else f"{x:.10g}" for x in (row["t"], *row["values"])]
        numbers[1:] = (
            _SIGNS[side] + x for side, x in zip(row["censored"], numbers[1:], strict=True)
        )
        yield [row["experiment"], *numbers] if named else numbers


def _listed(items: list[Any]) -> str:
    """Return the first items of a list as text."""
    return ", ".join(map(str, items[:_NAMES_SHOWN])) + (", ..." if items[_NAMES_SHOWN:] else "")


def _count(number: int, noun: str) -> str:
    """Return a number with its noun, in the singular or the plural."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number} {noun if number == 1 else plural}"


def _formula(text: str) -> str:
    """Return a formula of `hode check --json`, rounded."""
    return readable(read_back(text))
