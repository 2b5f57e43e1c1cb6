"""The failure rates and the suspect nodes of `logpipe jobs`."""

from dataclasses import dataclass

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.answers import Answer, Data
from logpipe.web import limits
from logpipe.web.limits import Excerpt, first


@dataclass(frozen=True)
class RatesSection:
    """A page's section on how jobs fare."""

    by: str
    about: Data
    """The document, without its lists."""
    groups: Excerpt[Data]
    """Worst first."""
    suspects: Excerpt[Data]
    """Those that still fail come first."""
    active_suspects: int
    coverage: Coverage


def read_rates(answer: Answer, room: int = 1) -> RatesSection:
    about = dict(answer.found)
    groups, suspects = about.pop("groups"), sorted(about.pop("suspects"), key=lambda each: not each["active"])
    return RatesSection(
        by=about["by"],
        about=about,
        groups=Excerpt(groups, about["total_groups"]),
        suspects=first(suspects, limits.SUSPECTS * room),
        active_suspects=sum(each["active"] for each in suspects),
        coverage=answer.coverage,
    )
