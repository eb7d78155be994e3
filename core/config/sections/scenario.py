"""The keys of a scenario, which says what `hode predict` is to predict."""

from hode.core.config.sections.base import Formula, Moment, Section, Several, key
from hode.core.config.sections.data import OtherTable
from hode.core.config.sections.model import DoseSection
from hode.core.config.sections.stages import BOUNDARY_HELP, Boundary


class ScenarioTime(Section):
    """The times of a prediction's rows."""

    start: Moment | None = None
    stop: Moment | None = None
    step: float | None = key("The time between rows", None, gt=0)


class ScenarioSection(Section):
    """A scenario: the conditions that differ from those of the fit."""

    time: ScenarioTime = ScenarioTime()
    initial: dict[str, Formula] = key("In place of the fitted or fixed ones", {})
    parameters: dict[str, Formula] = key("In place of the fitted or fixed ones", {})
    doses: Several[DoseSection] | None = None
    data: OtherTable = OtherTable()
    boundary: Boundary | None = key(BOUNDARY_HELP, None)
    alternative: int | None = key("The place in the list of alternatives", None, ge=1)
