"""The config schema as a Markdown page for people, and as a JSON Schema for editors."""

from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from hode.core.config.document import Key, dotted
from hode.core.config.methods import DEFAULTS
from hode.core.config.schema import Config, sections_in
from hode.core.config.sections.base import Section

_HEAD = """\
# Every key

`hode schema --markdown` prints this page. Editors get a [JSON Schema](config.md#in-an-editor).
`*` stands for a name of yours, and a key is required only within its parent. Where the methods
differ, the default under `paper` is in brackets.
"""


class _AsWritten(GenerateJsonSchema):
    """A generator of JSON Schema that accepts values as they are written in YAML.

    YAML gives editors numbers where hode reads text, and the reverse, as in 1e-6 and 2%.
    """

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        """Return the schema of text, which may look like a number or a boolean."""
        return {"type": ["string", "number", "boolean"]}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        """Return the schema of a number, which may be text such as 1e-6 or 2%."""
        text = {"type": "string", "pattern": r"^[-+.0-9eE]+ ?%?$"}
        return {"anyOf": [super().float_schema(schema), text]}

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        """Return the schema of a key with two forms, without pydantic's tags."""
        return {"anyOf": [self.generate_inner(one) for one in schema["choices"].values()]}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """Return the schema of a converted value. A list also accepts a single item."""
        inner = super().function_before_schema(schema)
        return {"anyOf": [inner, inner["items"]]} if "items" in inner else inner

    def field_title_should_be_set(self, schema: Any) -> bool:
        """Whether a key gets a title, which it never does."""
        return False


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a config."""
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect} | schema | {"title": "A config of hode"}


def markdown() -> str:
    """Return the reference page, with a table of keys for each section."""
    fields = Config.model_fields
    plain = {name: field for name, field in fields.items() if not sections_in(field.annotation)}
    parts = [_HEAD, _table(row for name in plain for row in _rows((name,), plain[name]))]
    for name in (name for name in fields if name not in plain):
        _, *rows = _rows((name,), fields[name])
        parts += [f"## `{name}`\n", f"{fields[name].description}\n", _table(iter(rows))]
    return "\n".join(parts)


def _table(rows: Iterator[str]) -> str:
    """Return a Markdown table of these rows, with its header."""
    return "".join(["| Key | Default | Meaning |\n|---|---|---|\n", *rows])


def _rows(place: Key, field: FieldInfo) -> Iterator[str]:
    """Yield the table rows of a key and of the keys below it. Undescribed keys have none."""
    if not field.description:
        return
    listed = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
    meaning = f"{field.description.rstrip('.')}. One of {listed}." if listed else field.description
    yield f"| `{dotted(place[1:] or place)}` | {_default(place, field)} | {meaning} |\n"
    for section in sections_in(field.annotation) if place != ("model", "initial") else ():
        within = (*place, "*") if _is_mapping_of(field.annotation, section) else place
        for name, inner in section.model_fields.items():
            yield from _rows((*within, name), inner)


def _choices(annotation: Any) -> tuple[str, ...]:
    """Return the values that a `Literal` annotation allows, or none for another type."""
    forms = annotation, *(get_args(annotation) if type(None) in get_args(annotation) else ())
    return next((get_args(form) for form in forms if get_origin(form) is Literal), ())


def _is_mapping_of(annotation: Any, section: type[Section]) -> bool:
    """Whether an annotation is a mapping from the user's names to `section`."""
    if get_origin(annotation) is dict:
        return section in sections_in(annotation)
    return any(_is_mapping_of(form, section) for form in get_args(annotation))


def _default(place: Key, field: FieldInfo) -> str:
    """Return a key's default as text, with that of `paper` in brackets if it differs."""

    def shown(value: Any) -> str:
        empty = value in (None, [], {}) or isinstance(value, Section)
        return "" if empty else f"`{yaml.safe_dump([value], default_flow_style=True)[1:-2]}`"

    if field.is_required():
        return "required"
    usual, paper = (shown(DEFAULTS[m].get(place, field.default)) for m in ("default", "paper"))
    return usual if usual == paper else f"{usual} ({paper or 'none'})".strip()
