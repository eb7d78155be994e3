"""What the axes of figures say, and which experiments are drawn."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from frozendict import frozendict

from hode.core.config.load import Study
from hode.core.data.timing import Timing
from hode.core.model.system import TIME


@dataclass(frozen=True)
class AxisLabels:
    """The `figures` section of a config, with the columns' names as defaults."""

    names: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    log: Collection[str] = ()
    experiments: Sequence[str] = ()

    @classmethod
    def of(
        cls, study: Study, timing: Timing, titles: Mapping[str, str] = frozendict()
    ) -> "AxisLabels":
        """Return the labels of a study. `titles` are those of its columns that give a unit."""
        data, section = study.config.data, study.config.figures
        columns = data.columns | {TIME: data.time}
        listed = list(columns.values())  # the parts of a complex field share their array
        names = {n: x for n, x in columns.items() if isinstance(x, str) and listed.count(x) == 1}
        names = {name: x for name, x in names.items() if not (data.format and x == "DV")}
        names |= {name: title for name, title in titles.items() if name not in section.units}
        names |= {TIME: timing.label} if timing.label else {}
        return cls(names | section.labels, section.units, section.log, section.experiments)

    def text(self, name: str, remark: str = "") -> str:
        """Return the label of a quantity, with its unit and a remark in brackets."""
        extra = ", ".join(filter(None, [self.units.get(name), remark]))
        label = self.names.get(name, name)
        return f"{label} ({extra})" if extra else label
