"""The records of a job event log in JSON or XML, written out in the text form, so that one reader serves all three."""

import re
from xml.etree.ElementTree import Element, ParseError, fromstring

import orjson

from ..text import decode
from .ads import Value, literal

_WORDING = {
    0: ("Job submitted from host: {SubmitHost}", "{LogNotes}", "{UserNotes}"),
    1: ("Job executing on host: {ExecuteHost}", "SlotName: {SlotName}"),
    4: ("Job was evicted.", "{Reason}"),
    5: (
        "Job terminated.",
        "(1) Normal termination (return value {ReturnValue})",
        "(0) Abnormal termination (signal {TerminatedBySignal})",
        "{TotalRemoteUsage}  -  Total Remote Usage",
    ),
    6: ("Image size of job updated: {Size}",),
    7: ("Shadow exception!", "{Message}"),
    8: ("{Info}",),
    9: ("Job was aborted.", "{Reason}"),
    10: ("Job was suspended.",),
    11: ("Job was unsuspended.",),
    12: ("Job was held.", "{HoldReason}", "Code {HoldReasonCode} Subcode {HoldReasonSubCode}"),
    13: ("Job was released.", "{Reason}"),
    21: ("Error from {Daemon} on {ExecuteHost}:", "{ErrorMsg}"),
    22: ("Job disconnected, attempting to reconnect", "{DisconnectReason}"),
    23: ("Job reconnected to {StartdName}",),
    24: ("Job reconnection failed", "{Reason}"),
    25: ("Grid Resource Back Up", "GridResource: {GridResource}"),
    26: ("Detected Down Grid Resource", "GridResource: {GridResource}"),
    27: ("Job submitted to grid resource", "GridResource: {GridResource}", "GridJobId: {GridJobId}"),
    28: ("Job ad information event triggered.",),
}
"""By event code: the lines of the text form. One that needs a missing attribute is left out."""
_ENDS_WITH_REASON = (9, 12, 13)
"""Any further line would be read as a part of the reason."""

_NAME = re.compile(r"\{(\w+)\}")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|[abfnrtv\\])")


def as_text(record: str) -> list[str]:
    """The record's lines in the text form. Raises ValueError.

    Attributes that the wording has no place for follow it, as `Name = value`. Nested ads are left out.
    """
    ad = _from_json(record) if record.startswith("{") else _from_xml(record)
    code, stamp = ad.pop("EventTypeNumber", None), ad.pop("EventTime", None)
    if not isinstance(code, int) or stamp is None:
        raise ValueError("it is not a job event: it lacks EventTypeNumber or EventTime")
    job = f"{ad.pop('Cluster', -1)}.{ad.pop('Proc', -1)}.{ad.pop('Subproc', 0)}"
    kind = str(ad.pop("MyType", ""))
    if "HoldReasonCode" in ad:
        ad.setdefault("HoldReasonSubCode", 0)
    title, *body = [_filled(line, ad) for line in _WORDING.get(code, (None,))]
    if code not in _ENDS_WITH_REASON:
        body += [f"{name} = {orjson.dumps(value).decode()}" for name, value in ad.items()]
    return decode("\n".join([f"{code:03} ({job}) {stamp} {title or kind}", *filter(None, body)]).encode()).split("\n")


def _filled(line: str | None, ad: dict[str, Value]) -> str | None:
    """Takes the attributes that it uses out of `ad`."""
    if line is None or not all(name in ad for name in _NAME.findall(line)):
        return None
    return _NAME.sub(lambda name: str(ad.pop(name[1])), line)


def _from_json(record: str) -> dict[str, Value]:
    try:
        return {name: value for name, value in orjson.loads(record).items() if isinstance(value, Value)}
    except orjson.JSONDecodeError as error:
        raise ValueError(f"the JSON is damaged or cut short: {error}") from error


def _from_xml(record: str) -> dict[str, Value]:
    try:
        attributes = fromstring(record)  # it starts at <c>, so it can have no DTD
    except ParseError as error:
        raise ValueError(f"the XML is damaged or cut short: {error}") from error
    values = {attribute.get("n", ""): _xml_value(attribute[0]) for attribute in attributes if len(attribute)}
    return {name: value for name, value in values.items() if value is not None}


def _xml_value(element: Element) -> Value | None:
    text = element.text or ""
    if element.tag == "s":  # beneath XML's own escapes it has those of a ClassAd string, with octal for each odd byte
        return decode(_ESCAPE.sub(lambda escape: escape[0].decode("unicode_escape").encode("latin-1"), text.encode()))
    if element.tag == "b":
        return element.get("v") == "t"
    value = literal(text) if element.tag in ("i", "r") else None
    return value if isinstance(value, int | float) and abs(value) < 2**63 else None
