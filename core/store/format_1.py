"""The config and the result of a run of format 1, in the terms of the present format."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hode.core.config.document import Document


def upgraded_result(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return `result.json`, which did not say whether its equations were refitted."""
    published = "fronts" in content or ("front" in content and content.get("method") == "paper")
    return {**content, "refitted": False} if published else dict(content)


def upgrade_config(document: Document) -> None:
    """Spell out how its file was read, and double LASSO's constant, which had a factor 1/2."""
    with suppress(KeyError, TypeError):
        if document.data["data"]["file"]:
            document.data["data"] |= {"time_unit": "day", "time_zone": "UTC", "hidden_rows": "keep"}
    with suppress(KeyError, TypeError, ValueError):  # validation then names what is damaged
        section = document.data["discover"]
        section["sparsity"] = [repr(2 * float(value)) for value in section["sparsity"]]
