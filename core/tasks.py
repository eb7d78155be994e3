"""How numerical code hands over independent pieces of work, without knowing where they run."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Tasks(Protocol):
    """A runner of independent pieces of work."""

    def __call__(
        self,
        label: str,
        work: Callable[[Item], Outcome],
        items: Sequence[Item],
        portable: bool = False,
    ) -> list[Outcome]:
        """Return the result of `work` for each item, in the order of `items`.

        `portable` work may be sent to other processes.
        """

    def note(self, message: str) -> None:
        """Tell whoever follows the work how it stands."""


class _InTurn:
    """The runner that works in this thread, and tells nobody."""

    def __call__(
        self,
        label: str,
        work: Callable[[Item], Outcome],
        items: Sequence[Item],
        portable: bool = False,
    ) -> list[Outcome]:
        """Return the result of `work` for each item, computed one after another."""
        return [work(item) for item in items]

    def note(self, message: str) -> None:
        """Show nothing."""


in_turn: Tasks = _InTurn()
