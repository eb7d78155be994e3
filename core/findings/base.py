"""What the records are built from, and how they become JSON and come back from it."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from frozendict import frozendict
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    WrapSerializer,
    model_serializer,
)

from hode.core.expression.parse import read_back
from hode.core.expression.text import to_text
from hode.core.expression.tree import Expr, from_lists

Entry = TypeVar("Entry")


def _to_tree(value: Any) -> Expr:
    """Return a tree as it is, or read a stored one."""
    if isinstance(value, Expr):
        return value
    return read_back(value) if isinstance(value, str) else from_lists(value)


def _from_tree(tree: Expr, info: SerializationInfo) -> Any:
    """Return text at full precision, or for `to_exact` the tree itself."""
    return tree if info.context == "exact" else to_text(tree)


def _null_as(number: float) -> BeforeValidator:
    """Return the validator that reads JSON's null, which stands for a number that is not finite."""

    def read(value: Any, info: ValidationInfo) -> Any:
        return number if value is None and info.context == "stored" else value

    return BeforeValidator(read)


Tree = Annotated[Expr, PlainValidator(_to_tree), PlainSerializer(_from_tree)]
Real = Annotated[float, _null_as(math.nan)]
Score = Annotated[float | None, _null_as(math.nan)]  # None if it was not computed
Unbounded = Annotated[float | None, _null_as(math.inf)]  # likewise, where null means infinite
ByName = Annotated[
    Mapping[str, Entry],
    AfterValidator(lambda mapping: frozendict(mapping)),
    WrapSerializer(lambda mapping, write: write(dict(mapping))),
]
NOTHING: Mapping[str, Any] = frozendict()


class Frozen(BaseModel):
    """An immutable record. Its JSON leaves out each field that is unset or defaults to None."""

    model_config = ConfigDict(frozen=True, defer_build=True, populate_by_name=True)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Return the record that `to_dict` or `to_exact` stored."""
        return cls.model_validate(content, context="stored")

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `result.json`. A number that is not finite is None."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def to_exact(self) -> dict[str, Any]:
        """Return `to_dict` without any loss: expressions are trees, and NaN is not infinity."""
        return self.model_dump(by_alias=True, exclude_unset=True, context="exact")

    def fields_given(self) -> dict[str, Any]:
        """Return the fields that are set, by name."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def updated(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        return type(self)(**self.fields_given() | changes)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Return the fields that `repr` shows: those that are set, under their public names."""
        fields = type(self).model_fields
        shown = ((name, x) for name, x in self if name in self.model_fields_set and x is not None)
        return [(fields[name].alias or name, _readable(value)) for name, value in shown]

    @model_serializer(mode="wrap")
    def _without_absent(
        self, write: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> dict[str, Any]:
        """Drop optional fields that are None, and turn numbers that are not finite into None."""
        fields = type(self).model_fields.items()
        absent = {n for n, field in fields if field.default is None and getattr(self, n) is None}
        content = {key: value for key, value in write(self).items() if key not in absent}
        return content if info.context == "exact" else strict(self._for_json(content))

    def _for_json(self, content: dict[str, Any]) -> dict[str, Any]:
        """Return the content as `to_dict` has it."""
        return content


def _readable(value: Any) -> Any:
    """Return a field's value with expressions as text."""
    if isinstance(value, Expr):
        return to_text(value)
    if isinstance(value, Mapping):
        return {name: _readable(entry) for name, entry in value.items()}
    return tuple(map(_readable, value)) if isinstance(value, tuple) else value


def strict(value: Any) -> Any:
    """Return plain data in which every number that is not finite is None."""
    if isinstance(value, dict):
        return {key: strict(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [strict(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
