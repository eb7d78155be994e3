"""From the keys `population` and `correlated` to a model's random effects."""

from dataclasses import replace

from hode.core.config.document import Document, Key
from hode.core.config.schema import Config
from hode.core.config.sections.model import Estimated, ModelSection
from hode.core.errors import suggestion
from hode.core.model.parameters import Estimate
from hode.core.model.population import VARYING_NUMBERS, Distribution, RandomEffect
from hode.core.model.system import Model, initial_name


def with_random_effects(document: Document, config: Config, model: Model) -> Model:
    """Return the model of a population, if the config describes one.

    An initial value that each experiment would have for itself then gets a random effect too.
    """
    section = config.model
    assert section is not None
    entries = _entries(section)
    laws = [name for name, entry in section.unknown.items() if getattr(entry, "population", None)]
    keys: list[Key] = [(*key, "population") for key, entry in entries.values() if entry.population]
    keys += [("model", "unknown", name, "population") for name in laws]
    if keys and not config.data.has_experiments:
        raise document.error(
            keys[0], "it needs data.experiment, the column that tells subjects apart"
        )
    if keys and config.method == "paper":
        raise document.error(keys[0], "method: paper has no random effects; use the default")
    shared, distributions = [], dict[str, Distribution]()
    for estimate in model.estimated if keys else ():
        key, entry = entries[estimate.name]
        if entry.per_experiment:
            cause = "in a population, what differs between subjects is a random effect"
            raise document.error((*key, "per_experiment"), f"{cause}; set population instead")
        if entry.population or estimate in model.per_experiment:
            positive = estimate.lower >= 0 and estimate.guess > estimate.lower
            distributions[estimate.name] = entry.population or (
                "lognormal" if positive else "normal"
            )
        lognormal = distributions.get(estimate.name) == "lognormal"
        shared.append(_positive(document, key, estimate) if lognormal else estimate)
    groups = _groups(document, section, list(distributions))
    if not keys:
        return model
    effects = [
        RandomEffect(name, kind, group=groups.get(name)) for name, kind in distributions.items()
    ]
    effects += [RandomEffect(name, number=k) for name in laws for k in range(VARYING_NUMBERS)]
    each = tuple(Estimate(effect.name, 0.0) for effect in effects)
    return replace(model, shared=tuple(shared), per_experiment=each, effects=tuple(effects))


def _entries(section: ModelSection) -> dict[str, tuple[Key, Estimated]]:
    """Return the key and the entry of each estimate, by its name."""
    listed = [(name, "parameters", name, entry) for name, entry in section.parameters.items()]
    listed += [(initial_name(s), "initial", s, entry) for s, entry in section.initial.items()]
    return {
        name: (("model", part, written), entry)
        for name, part, written, entry in listed
        if isinstance(entry, Estimated)
    }


def _positive(document: Document, key: Key, estimate: Estimate) -> Estimate:
    """Return a lognormal estimate with a lower bound of at least 0. Its guess must lie within."""
    lower = max(estimate.lower, 0.0)
    if not lower < estimate.guess < estimate.upper:
        bounds = f"above {lower:g}" if estimate.guess <= lower else f"below {estimate.upper:g}"
        raise document.error((*key, "guess"), f"a lognormal value must start {bounds}")
    return estimate._replace(lower=lower)


def _groups(document: Document, section: ModelSection, varying: list[str]) -> dict[str, int]:
    """Return the group of each estimate that is correlated with others."""
    key, groups = ("model", "correlated"), dict[str, int]()
    for number, names in enumerate(section.correlated or ()):
        if len(names) < 2:
            raise document.error(key, "a correlation needs at least two names")
        for written in names:
            name = initial_name(written) if written in section.equations else written
            if name not in varying:
                cause = f"'{written}' is no estimate with a population. {suggestion(name, varying)}"
                raise document.error(key, cause)
            if name in groups:
                raise document.error(key, f"'{written}' is listed twice")
            groups[name] = number
    return groups
