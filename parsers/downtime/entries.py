"""Reads a registry's XML, which is not trusted, and finds in it one entry for each downtime and host."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ..times import MONTHS, checked, to_utc

MAX_NESTING = 32
"""The registries need seven levels."""

# XML forbids these, but one that was pasted into a description must not cost every other entry.
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_EPOCH = re.compile(r"[0-9]{1,12}")
_OSG_TIME = re.compile(
    r"([a-z]{3}) +(\d\d?), *(\d{4}) +(\d\d?):(\d\d)(?::(\d\d))?(?: *([AP]M))?(?: *UTC)?", re.ASCII | re.IGNORECASE
)


class _ShallowTreeBuilder(TreeBuilder):
    """Builds the element tree, and refuses XML that is nested too deeply."""

    depth = 0

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ValueError(f"the XML is nested deeper than the limit of {MAX_NESTING} levels")
        self.start(tag, attributes)

    def leave(self, tag: str) -> None:
        self.depth -= 1
        self.end(tag)


def _refuse_dtd(*_declaration: object) -> None:
    raise ValueError("the XML has a DTD, which can declare entities and is refused; the registries send none")


def parse_xml(text: str) -> Element:
    """Raises ValueError. Expat is driven directly, since only then does it stop at once when a handler objects."""
    builder = _ShallowTreeBuilder()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = _refuse_dtd
    parser.StartElementHandler = builder.enter
    parser.EndElementHandler = builder.leave
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(_FORBIDDEN.sub(" ", text), True)
    except expat.ExpatError as error:
        raise ValueError(f"the XML is damaged or cut short: {error}") from error
    return builder.close()


class DowntimeEntry(NamedTuple):
    """The texts that a registry gives for one downtime of one host, as they are written."""

    id: str
    host: str
    site: str
    start: str
    end: str
    classification: str
    severity: str
    services: list[str]
    description: str


class Registry(NamedTuple):
    """Describes the XML of one registry, which is GOCDB or OSG Topology."""

    name: str
    entry_tag: str
    other_tags: tuple[str, ...]
    """What else the root of a sound reply may hold."""
    entries: Callable[[Element], Iterator[DowntimeEntry]]
    time: Callable[[str], int]


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _gocdb_entries(downtime: Element) -> Iterator[DowntimeEntry]:
    """The flat rendering repeats the downtime for each service, and the nested one lists them."""
    shared = DowntimeEntry(
        id=downtime.get("ID", "").strip(),
        host="",
        site="",
        start=_text(downtime, "START_DATE"),
        end=_text(downtime, "END_DATE"),
        classification=downtime.get("CLASSIFICATION", "").strip(),
        severity=_text(downtime, "SEVERITY"),
        services=[],
        description=_text(downtime, "DESCRIPTION"),
    )
    for service in downtime.findall("SERVICES/SERVICE") or [downtime]:
        host, site, kind = (_text(service, tag) for tag in ("HOSTNAME", "HOSTED_BY", "SERVICE_TYPE"))
        yield shared._replace(host=host, site=site, services=[kind])


def _gocdb_time(text: str) -> int:
    if not _EPOCH.fullmatch(text):
        raise ValueError("it is not in seconds since 1970")
    return checked(int(text) * 1000)


def _osg_entries(downtime: Element) -> Iterator[DowntimeEntry]:
    yield DowntimeEntry(
        id=_text(downtime, "ID"),
        host=_text(downtime, "ResourceFQDN"),
        site=_text(downtime, "ResourceGroup/GroupName"),
        start=_text(downtime, "StartTime"),
        end=_text(downtime, "EndTime"),
        classification=_text(downtime, "Class"),
        severity=_text(downtime, "Severity"),
        services=[_text(service, "Name") for service in downtime.findall("Services/Service")],
        description=_text(downtime, "Description"),
    )


def _osg_time(text: str) -> int:
    """Topology writes a 24-hour clock and then AM or PM. A true 12-hour time never clashes with that."""
    match = _OSG_TIME.fullmatch(text)
    if not match or match[1].lower() not in MONTHS:
        raise ValueError("it is not of the form Mar 03, 2026 14:00 PM UTC")
    day, year, hour, minute, second = (int(part or 0) for part in match.groups()[1:6])
    if match[7] and 1 <= hour <= 12:
        hour = hour % 12 + (12 if match[7].upper() == "PM" else 0)
    return to_utc(UTC, year, (MONTHS[match[1].lower()], day, hour, minute, second))


REGISTRIES = {
    **dict.fromkeys(("results", "ROOT"), Registry("gocdb", "DOWNTIME", ("meta",), _gocdb_entries, _gocdb_time)),
    "Downtimes": Registry(
        "osg", "Downtime", ("PastDowntimes", "CurrentDowntimes", "FutureDowntimes"), _osg_entries, _osg_time
    ),
}
"""By the root element of their replies."""
