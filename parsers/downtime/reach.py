"""Works out when a reply was fetched, and which downtimes it would have listed.

A downtime counts as withdrawn only if a reply that would have listed it does not. A filter that stays the same from one
reply to the next, such as a site, never hides what it once let through. Only pages, and filters that move with the
clock, can do that.
"""

import re
from collections.abc import Iterable
from datetime import UTC, tzinfo
from xml.etree.ElementTree import Element

from ..base import Fields
from ..times import DAY_MS, iso, to_utc

_SHOW_PAST = re.compile(r"\bdowntime_attrs_showpast=(all|[0-9]{1,6})\b")
_ALL_OF_GOCDB = re.compile(r"\bmethod=get_downtime(?:_nested_services)?\b")
_BOUNDED_IN_TIME = re.compile(r"\b(?:ongoing_only|windowstart|startdate|all_lastmonth)\b")
_MOVING_START = re.compile(r"\bstartdate=(?![0-9]{4}-)")
_LATER_PAGE = re.compile(r"\b(?:prev_cursor=|next_cursor=(?!0\b))")

_DATE = re.compile(
    r"""[._-]?(?<!\d)(?:
        (?P<year>20\d\d)(?P<gap>[-_./]?)(?P<month>0[1-9]|1[0-2])(?P=gap)(?P<day>0[1-9]|[12]\d|3[01])
        (?:[-_.T ]?(?P<hour>[01]\d|2[0-3])(?:[-_.:]?(?P<minute>[0-5]\d)(?:[-_.:]?(?P<second>[0-5]\d))?)?
        (?P<utc>Z|\+00:?00)?(?:\+\d\d:?\d\d|-\d\d:\d\d)?)?
      | (?P<epoch>1[5-9]\d{8})
    )(?!\d)""",
    re.VERBOSE | re.ASCII,
)


def is_paged(root: Element) -> bool:
    return root.find("meta") is not None or "page" in root.attrib


def reach(root: Element, request: str, time_ms: int, ends_ms: Iterable[int]) -> Fields:
    """The marker's fields that say what the reply covers. There are none if it could have left out anything.

    `ends_ms` are the ends of the downtimes that it lists.
    """
    # GOCDB's list for broadcasts has only what was declared in the last days.
    if (is_paged(root) and not _is_only_page(root)) or "get_downtime_to_broadcast" in request:
        return {}
    fields = {"downtime.reply.ending_after": iso(min([_asked_since(request, time_ms), *ends_ms]))}
    if "all_lastmonth" in request:
        fields["downtime.reply.starting_after"] = iso(max(time_ms - 28 * DAY_MS, 0))
    elif _MOVING_START.search(request):
        fields["downtime.reply.starting_after"] = iso(time_ms)
    return fields


def _asked_since(request: str, time_ms: int) -> int:
    """Topology leaves out what has ended unless it is asked for, and GOCDB lists it unless it is asked not to."""
    if past := _SHOW_PAST.search(request):
        return 0 if past[1] == "all" else max(time_ms - int(past[1]) * DAY_MS, 0)
    return 0 if _ALL_OF_GOCDB.search(request) and not _BOUNDED_IN_TIME.search(request) else time_ms


def _is_only_page(root: Element) -> bool:
    link = root.find("meta/link[@rel='self']")
    try:
        has_room = int(root.findtext("meta/count", "")) < int(root.findtext("meta/max_page_size", ""))
    except ValueError:
        return False
    return has_room and link is not None and not _LATER_PAGE.search(link.get("href", ""))


def without_dates(path: str) -> str:
    return _DATE.sub("", path)


def latest_time_in(name: str, zone: tzinfo) -> int | None:
    """The last moment of the day, hour, minute or second in a name such as `osg-2026-03-10.xml`."""
    match = _DATE.search(name)
    if not match:
        return None
    if match["epoch"]:
        return int(match["epoch"]) * 1000 + 999
    hour, minute, second = int(match["hour"] or 23), int(match["minute"] or 59), int(match["second"] or 59)
    clock = int(match["month"]), int(match["day"]), hour, minute, second
    try:
        return to_utc(UTC if match["utc"] else zone, int(match["year"]), clock) + 999
    except ValueError:
        return None
