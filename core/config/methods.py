"""The settings whose default, or whose very meaning, depends on `method`."""

from typing import Any

from hode.core.config.document import Document, Key
from hode.core.config.schema import Config, validate

DEFAULTS: dict[str, dict[Key, Any]] = {
    "default": {
        ("model", "noise"): "automatic",
        ("discover", "noise"): "automatic",
        ("train", "hidden"): [24],
        ("train", "penalty"): 0.5,
        ("train", "iterations"): 25,
        ("distill", "engine"): "native",
        ("distill", "pysr", "populations"): 15,
        ("distill", "pysr", "iterations"): 40,
        ("discover", "tokens"): None,  # they depend on the data
        ("discover", "power"): 5,
        ("discover", "derivatives"): "weak",
        ("discover", "smoothing"): "automatic",
        ("discover", "terms"): 8,
        ("discover", "factors"): 3,
        ("discover", "sparsity"): [2e-6, 0.2],
        ("discover", "population"): 24,
        ("discover", "iterations"): 20,
    },
    # Grigorian, George and Arridge, section 2 and Table 3. They do not give the memory of L-BFGS.
    "paper": {
        ("model", "noise"): "normal",
        ("discover", "noise"): "normal",
        ("train", "hidden"): [40, 40],
        ("train", "tolerance"): 1e-6,
        ("train", "learning_rate"): 0.01,
        ("train", "adam_steps"): 1000,
        ("train", "lbfgs_steps"): 1000,
        ("train", "lbfgs_memory"): 10,
        ("distill", "engine"): "pysr",
        ("distill", "pysr", "populations"): 1000,
        ("distill", "pysr", "iterations"): 200,
        # Maslyaev and Hvatov give the sparsity and the iterations, and leave the rest open.
        ("discover", "tokens"): ["polynomial"],
        ("discover", "power"): 2,
        ("discover", "derivatives"): "polynomial",
        ("discover", "smoothing"): "none",
        ("discover", "terms"): 5,
        ("discover", "factors"): 2,
        ("discover", "sparsity"): [1e-8, 1e-2],
        ("discover", "population"): 32,
        ("discover", "iterations"): 25,
    },
}


def complete(document: Document) -> Config:
    """Return the config with its method's defaults. Another method's setting is an error."""
    config = validate(document, Config)
    content, chosen = config.model_dump(), DEFAULTS[config.method]
    for method, defaults in DEFAULTS.items():
        for key in (key for key in defaults if content[str(key[0])]):
            section = _section(content, key)
            if section[key[-1]] is None:
                section[key[-1]] = chosen.get(key)
            elif key not in chosen:
                raise document.error(key, f"this is a setting of method: {method}; remove it")
    return Config.model_validate(content)


def forget_defaults(document: Document) -> None:
    """Unset what a stored run spells out only as its method's default, so that it can change."""
    config = validate(document, Config)
    content = config.model_dump()
    for key, default in DEFAULTS[config.method].items():
        if content[str(key[0])] and _section(content, key)[key[-1]] == default:
            _section(document.data, key).pop(key[-1], None)


def _section(content: Any, key: Key) -> Any:
    """Return the nested mapping that holds the last part of `key`."""
    for part in key[:-1]:
        content = content[part]
    return content
