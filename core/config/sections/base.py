"""The base class, shared types and limits of the config's sections."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

# Compile time grows with the square of these.
MOST_STATES = 100
MOST_ESTIMATES = 500


def _listed(value: Any) -> Any:
    """Return a single name or mapping as a list of one, and any other value as it is."""
    return [value] if isinstance(value, str | dict) else value


def as_list(value: str | list[str]) -> list[str]:
    """Return the entries of a key that takes one name or a list."""
    return [value] if isinstance(value, str) else value


def _share(value: Any) -> Any:
    """Return a percentage such as `2%` as a fraction, and any other value as it is."""
    percent = re.fullmatch(r"([0-9]*\.?[0-9]+) ?%", value) if isinstance(value, str) else None
    return float(percent[1]) / 100 if percent else value


_Plain = TypeVar("_Plain")
_Mapping = TypeVar("_Mapping")
_Item = TypeVar("_Item")
_FORM = Discriminator(lambda value: "{}" if isinstance(value, dict | BaseModel) else "-")

# A key with two forms. They are told apart first, so that an error speaks only of the one used.
Either = Annotated[Annotated[_Plain, Tag("-")] | Annotated[_Mapping, Tag("{}")], _FORM]
OneOrList = Annotated[
    Annotated[_Item, Tag("-")] | Annotated[list[_Item], Field(min_length=1), Tag("[]")],
    Discriminator(lambda value: "[]" if isinstance(value, list) else "-"),
]
Several = Annotated[list[_Item], BeforeValidator(_listed)]  # one alone needs no brackets
Names = Several[str]
Formula = str  # an expression; `hode.core.config.resolve` reads it
Moment = str  # a number or a date; `hode.core.data` reads it
Share = Annotated[float, BeforeValidator(_share), Field(ge=0)]


def key(meaning: str, default: Any = ..., **limits: Any) -> Any:
    """Return the pydantic field of a config key. Without a default, the key is required."""
    return Field(default, description=meaning, **limits)


class Section(BaseModel):
    """A group of config keys. It is immutable, and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        """Return the data without the known keys that have no value, so that defaults apply."""
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}
