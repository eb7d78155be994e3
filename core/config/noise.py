"""From the key `noise` to a noise model for each observed quantity."""

from collections.abc import Mapping, Sequence

from hode.core.config.document import Document, Key
from hode.core.errors import suggestion
from hode.core.model.noise import NOISE_MODELS, NoiseModel


def resolve_noise(
    document: Document, key: Key, kinds: str | Mapping[str, str] | None, observed: Sequence[str]
) -> tuple[NoiseModel, ...]:
    """Return the noise model of each quantity. One that is not named is automatic."""
    named = dict.fromkeys(observed, kinds) if isinstance(kinds, str) else kinds or {}
    for name in named:
        if name not in observed:
            raise document.error((*key, name), f"it is not observed. {suggestion(name, observed)}")
    return tuple(NOISE_MODELS[named.get(name, "automatic")] for name in observed)
