"""What the daemons of a CE logged during its incident, and the GAHP workers that talked to it."""

import re
from collections.abc import Iterator

from logpipe.analysis.jobs.daemons import DaemonHosts, is_on_host
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.analysis.outages.model import PING_MS, grouped
from logpipe.parsers.base import Fields
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS
from logpipe.parsers.htcondor.daemons import ROUTER, SCHEDD
from logpipe.phrases import counted, minute, shortened
from logpipe.stores.base import Store
from logpipe.stores.lookups import one_of, where
from logpipe.stores.query import AllOf, AnyOf, Equals, Query
from logpipe.stores.window import Window, milliseconds

_MOST_LINES = 2000
_SHOWN = 3
_CLOCKS_MS = 10_000
_LONGEST_TEXT = 400
_TROUBLE = AnyOf((Equals("log.level", "error"), Equals("event.action", "daemon_exit")))
_VALUES = re.compile(r"<[^ ]*>|/\S+|[0-9]+|reason: .*")


def daemon_errors(store: Store, submit_hosts: SubmitHosts, ce: str, onset: Window) -> list[str]:
    """Sentences for its evidence. They never make an incident or move its edges, as a CE always refuses someone."""
    during = where((DAEMONS,), Window((onset.since_ms or 0) - PING_MS, onset.widened(_CLOCKS_MS).until_ms).on())
    own = during.narrowed(AllOf((one_of("process.name", (SCHEDD, ROUTER)), _TROUBLE)))
    hosts = DaemonHosts(store, submit_hosts)
    places = [place for schedd, place in hosts.places(own) if is_on_host(schedd, ce)]
    asked = during.narrowed(Equals("ce.host", ce))
    return [
        *(_sentences(store, own.narrowed(AnyOf(tuple(places))), "The CE's {process}", _SHOWN) if places else ()),
        *_sentences(store, asked, "A submit host's GAHP worker", 1),
    ]


def _sentences(store: Store, query: Query, who: str, most: int) -> Iterator[str]:
    """The commonest kinds of line among the newest, each by its first. An AuditLog repeats lines of the SchedLog."""
    found = list(store.search(query, _MOST_LINES))
    lines = {(each["@timestamp"], each["message"]): each for each in reversed(found)}.values()
    kinds = grouped(lines, lambda each: (each.get("process.name"), _VALUES.sub("", _text(each)[:_LONGEST_TEXT])))
    for own in sorted(kinds.values(), key=_rank)[:most]:
        name = who.format(process=own[0].get("process.name"))
        times = ("at least " if len(found) == _MOST_LINES else "") + counted(len(own), "time")
        when = minute(milliseconds(own[0]["@timestamp"]))
        often = f"at {when}" if len(own) == 1 else f"{times} from {when}"
        yield f"{name} logged {often}: {shortened(_text(own[0]), _LONGEST_TEXT)}"


def _rank(lines: list[Fields]) -> tuple[bool, int, int]:
    """One refusal gives several lines, of which the longest says most."""
    return lines[0]["event.action"] == "other_error", -len(lines), -len(_text(lines[0]))


def _text(event: Fields) -> str:
    return str(event["message"].partition("\n")[0])
