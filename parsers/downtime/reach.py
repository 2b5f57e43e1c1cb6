"""Which downtimes a reply would have listed. Only of those does an absence say anything.

A filter that stays the same from one reply to the next, such as a site or a fixed date, hides nothing that it once
let through. So this is about the filters that move with the clock, and about pages.
"""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from ..base import Fields
from ..times import DAY_MS, iso

_SHOW_PAST = re.compile(r"\bdowntime_attrs_showpast=(all|[0-9]{1,6})\b")
_ALL_OF_GOCDB = re.compile(r"\bmethod=get_downtime(?:_nested_services)?\b")
_BOUNDED_IN_TIME = re.compile(r"\b(?:ongoing_only|windowstart|startdate|all_lastmonth)\b")
_MOVING_START = re.compile(r"\bstartdate=(?![0-9]{4}-)")
_LATER_PAGE = re.compile(r"\b(?:prev_cursor=|next_cursor=(?!0\b))")


def is_paged(root: Element) -> bool:
    return root.find("meta") is not None or "page" in root.attrib


def reach(root: Element, request: str, time_ms: int, ends_ms: Iterable[int]) -> Fields:
    """The fields of the reply's marker that say so; none if it could have left out anything.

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
