"""The date in the name of a saved reply, as in `osg-2026-03-10.xml` or `osg_20260310T1200.xml`."""

import re
from datetime import UTC, tzinfo

from ..times import to_utc

_DATE = re.compile(
    r"""[._-]?(?<!\d)(?:
        (?P<year>20\d\d)(?P<gap>[-_./]?)(?P<month>0[1-9]|1[0-2])(?P=gap)(?P<day>0[1-9]|[12]\d|3[01])
        (?:[-_.T ]?(?P<hour>[01]\d|2[0-3])(?:[-_.:]?(?P<minute>[0-5]\d)(?:[-_.:]?(?P<second>[0-5]\d))?)?
        (?P<utc>Z|\+00:?00)?(?:\+\d\d:?\d\d|-\d\d:\d\d)?)?
      | (?P<epoch>1[5-9]\d{8})
    )(?!\d)""",
    re.VERBOSE | re.ASCII,
)


def without_dates(path: str) -> str:
    return _DATE.sub("", path)


def latest_time_in(name: str, zone: tzinfo) -> int | None:
    """The last moment of the day, hour, minute or second that the name gives."""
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
