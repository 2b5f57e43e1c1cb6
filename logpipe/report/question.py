"""What a report is asked to cover."""

from typing import NamedTuple

from logpipe.analysis.window import ALWAYS, Window


class Question(NamedTuple):
    now_ms: int
    window: Window = ALWAYS
    site: str | None = None

    @property
    def at_ms(self) -> int:
        """The moment that the report describes."""
        return min(self.now_ms, self.window.until_ms or self.now_ms)

    @property
    def is_narrowed(self) -> bool:
        return self.window != ALWAYS or self.site is not None
