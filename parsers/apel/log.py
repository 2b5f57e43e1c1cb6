"""The logs of `apelparser` and `apelclient`: `2026-03-10 04:00:01,250 - parser - INFO - Parsed 5 lines`.

APEL spreads one fact over several lines. The last of them gets an `event.action` and all the fields.
"""

import re

from ..base import Context, Fields, Format, Record, Sample, State, present, unparsed
from ..text import is_prompt, lines
from ..times import LogTimes
from .common import sample_lines

DATASET = "apel.log"
PARSER, CLIENT = "apelparser", "apelclient"

_LINE = re.compile(
    r"(\d{4})-(\d\d)-(\d\d) (\d\d):(\d\d):(\d\d)[,.](\d{3})"
    r" - ([\w.]++) - (DEBUG|INFO|WARNING|ERROR|CRITICAL) -(?: (.*))?",
    re.ASCII,
)
_OWN_TEXT = re.compile(r"Starting apel (?:parser|client) |Error in configuration file: No |Parser has completed")
_PROGRAMS = {"parser": PARSER, "client": CLIENT}
_LONGEST_KEPT = 1024
_COUNT = "([0-9]{1,15})"
_MEANINGS = {
    "run_started": r"Starting apel (?:parser|client) version (\S+)",
    "run_finished": r"(?:Parser has completed\.|Client finished)()",
    "run_failed": r"((?:Parser misconfigured|Database exception|Database configured incorrectly|Improperly configured"
    r"|Error in configuration file|Error during connecting to database|Failed to unload records successfully"
    r"|Invalid table name|Site name must be configured|Service level must be a number|SSM failed to).*)",
    "section": r"Setting up parser for (\S+) files",
    "site": r"Site: (.*); batch system: .*",
    "reparse": r"Parser will reparse all logfiles found\.()",
    "parallel": r"Parser will retrieve per-processor accounting information\.()",
    "summaries": r"Will unload from VSuperSummaries\.()",
    "gap": r"Finding records with end times between:()",
    "first_run": r"Getting records updated since: None()",
    "file": r"Parsing file: (.+)",
    "parsed": rf"Parsed {_COUNT} lines",
    "ignored": rf"Ignored {_COUNT} lines .*",
    "file_parsed": rf"Failed to parse {_COUNT} lines",
    "file_of_one_line": r"Ignored empty file\.()",
    "file_not_understood": r"(Failed to parse file\. .*)",
    "file_refused": r"(?:Failed to parse .+? due to a database problem|Cannot parse file .+?): (.*)",
    "crash": r"Please send a bug report with following information:()",
    "records_unloaded": rf"Unloaded {_COUNT} records in .*|No usage records unloaded\..*",
    "database_empty": r"No sync records unloaded\.().*",
}
_MEANING = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _MEANINGS.items()))


class ApelLogParser:
    """Turns each line of APEL's own log into an event. The state holds the run, the section and the file so far."""

    def __init__(self, context: Context, state: State) -> None:
        self._state = state
        self._times = LogTimes(context, state)

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records = []
        used = 0
        for start, used, text in lines(data, final):
            if record := self._read(text.lstrip(), offset + start, used - start):
                records.append(record)
        return records, used

    def _read(self, line: str, offset: int, size: int) -> Record | None:
        state, match = self._state, _LINE.fullmatch(line)
        if match is None:
            is_noise = not line or is_prompt(line) or "last_stamp" not in state
            return None if is_noise else unparsed(offset, size, line, "not a line of APEL's log")
        year, month, day, hour, minute, second, milliseconds = map(int, match.groups()[:7])
        logger, level, text = match[8], match[9], match[10] or ""
        try:
            time_ms = self._times.next(year, (month, day, hour, minute, second)) + milliseconds
        except ValueError as error:
            return unparsed(offset, size, line, f"cannot read the time: {error}")
        if not text.strip("="):
            return None
        if logger in _PROGRAMS:
            state["program"] = _PROGRAMS[logger]
        event = {"event.dataset": DATASET, "message": text, "log.level": level.lower()}
        event |= present({"apel.program": state.get("program"), **self._meaning(text)})
        return Record(offset, size, line, time_ms, [event])

    def _meaning(self, text: str) -> Fields:
        state = self._state
        if state.pop("crash", None) is not None:
            return {"event.action": "run_failed", "apel.detail": text, "apel.file": state.pop("file", None)}
        match = _MEANING.fullmatch(text)
        if not (match and match.lastgroup and match.lastindex):
            return {}
        name, value = match.lastgroup, (match[match.lastindex + 1] or "")[:_LONGEST_KEPT]
        if name in ("run_started", "section"):
            state["options"] = []
            state.pop("file", None)
        if name in ("reparse", "parallel", "summaries", "gap", "first_run"):
            state["options"] = sorted({*state.get("options", ()), name})
        elif name in ("section", "site", "file", "parsed", "ignored", "crash"):
            state[name] = value
        else:
            return {"event.action": name, **self._facts(name, value)}
        return {}

    def _facts(self, action: str, value: str) -> Fields:
        state = self._state
        if action == "records_unloaded":
            return {"apel.records": int(value or 0), "apel.options": state.get("options")}
        if not action.startswith("file_"):
            return {"apel.version" if action == "run_started" else "apel.detail": value}
        facts = {"apel.file": state.pop("file", None), "apel.site": state.get("site")}
        facts |= {"apel.batch_type": state.get("section"), "apel.options": state.get("options")}
        if action != "file_parsed":
            return facts | {"apel.detail": value}
        parsed, ignored = int(state.pop("parsed", 0)), int(state.pop("ignored", 0))
        return facts | {"apel.records": parsed, "apel.skipped_lines": ignored + int(value)}


def _recognise(sample: Sample) -> bool:
    """APEL's server programs log in the same layout, and say other things."""
    if b" - parser - " not in (ends := sample.head + sample.tail) and b" - client - " not in ends:
        return False
    found = [match for line in sample_lines(sample) if (match := _LINE.fullmatch(line))]
    return any(match[8].startswith("apel.") or _OWN_TEXT.match(match[10] or "") for match in found)


FORMAT = Format(DATASET, (DATASET,), _recognise, ApelLogParser, noise=r"[-\d :,.]{23} - [\w.]+ - [A-Z]+ - ?=*$")
