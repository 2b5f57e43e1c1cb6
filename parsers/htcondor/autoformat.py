"""Attributes that were chosen with `-af`. Their names come from the header, the command, or the input's `columns`."""

import re
import shlex
from functools import lru_cache
from itertools import groupby, islice, takewhile

from ..base import Context, Record, Sample, State
from ..headed import ANY_TEXT, MAX_COLUMNS, ONE_WORD, CellShape, RowCutter, starts_in
from ..listing import HOLDS_ONLY, NEAR_THE_TOP, PARTIAL, sampled_lines
from ..text import MAX_PIECES, lines
from .ad_records import WORKED, AdRecords
from .ads import TEXT_ATTRIBUTES, Value, literal
from .terminal import ERROR_STACK, content_lines, is_command, is_noise
from .views import JOB_ID

_KEY_NAME = r"ClusterId|JobStatus|HoldReason(?:Code)?|GridResource|GlobalJobId"
_HEADER = (
    rf"[ \t]*+(?:(?=[\w \t,]{{0,4000}}?\b(?i:{_KEY_NAME})\b)|(?=ID,?[ \t]++[A-Z]\w*?[a-z]))"
    rf"(?>(?:[A-Z]|x509)\w*+,?+[ \t]*+){{1,{MAX_COLUMNS}}}+\r?$"
)
_COMMAND = r"condor_(?:ce_)?(?:q|history)\b.{0,4000}? -(?:af|autoformat)\b"
OWN_LINE = rf"{_HEADER}|(?:.{{0,200}}?[$#%>+] ?)?{_COMMAND}"
"""A header of attributes' names, or a command with `-af`."""

_HEADER_LINE, _COMMAND_LINE, _OWN_LINE = (re.compile(each, re.ASCII) for each in (_HEADER, _COMMAND, OWN_LINE))
_LONGEST_LINE = 8000
_OPTION = re.compile("-(?:af|autoformat)(?::(.*))?")
_JOB_OR_CLUSTER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_KEEP_ROWS, _DROP_ROWS = {"sort", "uniq", "less", "more", "cat", "tee", "column"}, {"grep", "egrep", "head", "tail"}
_COUNTED = re.compile(r"\s*+([0-9]{1,9})\s(.*)")
_ID = re.compile(JOB_ID)
_NUMBER = CellShape(r"[-+\d.eE]++|undefined|error")
_SHAPES = {
    "id": CellShape(JOB_ID),
    **dict.fromkeys(("clusterid", "procid", "jobstatus", "holdreasoncode", "holdreasonsubcode"), _NUMBER),
    **dict.fromkeys(("enteredcurrentstatus", "qdate", "exitcode", "numjobstarts"), _NUMBER),
    "gridresource": CellShape(
        r'"[^"]*+"|undefined|condor \S++ \S++|cream \S++ \S++ \S++|batch \S++(?: \S+@\S++)?|\S++ \S++'
    ),
    **dict.fromkeys(("holdreason", "lastholdreason", "removereason", "releasereason", "gridjobid"), ANY_TEXT),
    **dict.fromkeys(("args", "arguments", "x509userproxysubject"), ANY_TEXT),
}
_USUAL_REASON = re.compile(
    rf"\s*+(?:(?P<count>[0-9]++) |(?P<id>{JOB_ID}) ++)?(?:undefined$|(?P<reason>"
    r"Error (?:from \S+: |(?:connecting to|locating|sending files to|receiving files from) schedd )"
    r"|Transfer (?:in|out)put files failure|The (?:job attribute|system macro) \w+ expression|The job exceeded allowed"
    r"|via condor_hold|submitted on hold|Spooling input data|Cannot access initial working|Job has gone over"
    r"|Failed to initialize user log|(?:HTCondor-)?CE job |HTCondor-CE held job))"
)


def _from_command(command: str) -> State:
    """How to read what a command prints. Empty if it has no `-af`, or a pipe has changed the rows."""
    found = _COMMAND_LINE.search(command, 0, _LONGEST_LINE)
    lexer = shlex.shlex(command[found.start() : _LONGEST_LINE] if found else "", posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(takewhile(lambda word: word not in (";", "&&", "||"), lexer))
    except ValueError:  # a quote is not closed
        return {}
    own, *pipes = [list(stage) for is_pipe, stage in groupby(words, "|".__eq__) if not is_pipe] or [[]]
    at, option = next(((at, match) for at, word in enumerate(own) if (match := _OPTION.fullmatch(word))), (0, None))
    tools = {pipe[0] for pipe in pipes}
    if not option or not tools <= _KEEP_ROWS | _DROP_ROWS:
        return {}
    flags = option[1] or ""
    names = takewhile(lambda word: not word.startswith(("-", ">")) and word != "2", own[at + 1 :])
    is_of_some = any(_JOB_OR_CLUSTER.fullmatch(word) for word in own[:at]) or {"-run", "-idle", "-grid"} & set(own)
    return {
        "names": ["ID"] * ("j" in flags) + list(names)[:MAX_COLUMNS],
        "separator": "\t" if "t" in flags else ", " if "," in flags else None,
        "labelled": "l" in flags,
        "unreadable": "n" in flags,
        "counted": any(pipe[:1] == ["uniq"] and any(map(re.compile("-[a-z]*c|--count").match, pipe)) for pipe in pipes),
        "history": own[0].endswith("history"),
        "partial": bool(is_of_some or tools & _DROP_ROWS),
    }


def first_table(context: Context) -> State:
    """What the input says about the rows at the top of the file."""
    return {"names": list(context.columns)} if context.columns else _from_command(context.request)


@lru_cache(maxsize=64)
def _cutter(names: tuple[str, ...], starts: tuple[int, ...]) -> RowCutter:
    shapes = [_SHAPES.get(name, ONE_WORD) for name in names]
    if ANY_TEXT not in shapes and shapes[-1] is ONE_WORD and names[-1] not in TEXT_ATTRIBUTES:
        shapes[-1] = ANY_TEXT
    return RowCutter(shapes, starts)


class AutoformatParser:
    """Parses the output of `-af`. Each row is a small ad."""

    def __init__(self, context: Context, state: State) -> None:
        self._ads = AdRecords(context, state)
        self._table: State = state.setdefault("autoformat", first_table(context))

    def feed(self, data: bytes, offset: int, final: bool) -> tuple[list[Record], int]:
        records: list[Record] = []
        end = 0
        for start, end, line in lines(data, final):
            records += self._line(offset + start, data[start:end], line)
        return records + self._ads.close() if final else records, end

    def _line(self, offset: int, raw: bytes, line: str) -> list[Record]:
        table = self._table
        names = line[:_LONGEST_LINE].replace(",", " ").split()
        if _HEADER_LINE.match(line) or (names and names == table.get("names")):
            separator = "\t" if "\t" in line else ", " if "," in line else None
            table |= {"names": names, "separator": separator, "starts": starts_in(line), "labelled": False}
            return self._ads.boundary(offset, WORKED, self._ending())
        if is_command(line) or _OWN_LINE.match(line):
            table.clear()
            table |= _from_command(line) or {"partial": True}
            return self._ads.boundary(offset)
        if self._ads.is_boundary(line):
            table.pop("repeats", None)
            return self._ads.boundary(offset, line, self._ending())
        is_of_another_command = table.get("partial") and "names" not in table and not _USUAL_REASON.match(line)
        if is_noise(line) or ERROR_STACK.match(line) or is_of_another_command:
            return []
        try:
            times, values = self._read(line)
        except ValueError as error:
            return self._ads.refuse(offset, raw, f"{error}; -af:jt or -json keeps the values apart")
        is_history = bool(table.get("history"))
        return self._ads.ad(offset, raw, values, history=is_history, ending=self._ending(), times=times)

    def _ending(self) -> str:
        names = set(map(str.lower, self._table.get("names", ["HoldReason"])))
        if self._table.get("partial") or names.isdisjoint(("jobstatus", "holdreason")):
            return PARTIAL
        return "" if "jobstatus" in names else HOLDS_ONLY

    def _read(self, line: str) -> tuple[int, dict[str, Value | None]]:
        """How many jobs the row stands for, and their values."""
        table, times = self._table, 1
        if "names" not in table:  # nothing but their words shows that these are hold reasons
            first = line.split(None, 1)[0]
            table |= {"names": ["ID"] * bool(_ID.fullmatch(first)) + ["HoldReason"], "counted": first.isdigit()}
        if table.get("unreadable") or not table["names"]:
            raise ValueError("each job must be on one line")
        if table.get("counted"):
            if not (counted := _COUNTED.fullmatch(line)):
                raise ValueError("the row does not start with the count of uniq -c")
            times, line = int(counted[1]), counted[2]
            if not 0 < times <= MAX_PIECES - table.get("repeats", 0):
                raise ValueError(f"the counts must add up to between 1 and {MAX_PIECES:,}")
            table["repeats"] = table.get("repeats", 0) + times
        names = tuple(map(str.lower, table["names"]))
        if table.get("labelled"):
            for name in table["names"]:
                line = line.replace(f"{name} = ", "", 1)
        cells = _cutter(names, tuple(table.get("starts", ()))).cells(line, table.get("separator"))
        values = {name: _value(name, cell) for name, cell in zip(names, cells, strict=True)}
        if job := cells[0] if names[0] == "id" and _ID.fullmatch(cells[0]) else None:
            values |= dict(zip(("clusterid", "procid"), map(int, job.split(".")), strict=True))
        return times, values


def _value(name: str, cell: str) -> Value | None:
    """Strings have no quotes, unless the flag `r` or `V` was given."""
    if cell in ("undefined", "error", ""):
        return None
    value = literal(cell)
    return cell if value is None or (name in TEXT_ATTRIBUTES and not isinstance(value, str)) else value


def recognise(sample: Sample) -> bool:
    return _has_names(sample) or _has_hold_reasons(sample)


def _has_names(sample: Sample) -> bool:
    """A script has the command too, but no prompt before it."""
    commands = (line for line in islice(filter(None, sampled_lines(sample)), NEAR_THE_TOP) if is_command(line))
    if not sample.head.startswith(b"#!") and any(map(_from_command, commands)):
        return True
    return any(map(_HEADER_LINE.match, islice(content_lines(sample), NEAR_THE_TOP)))


def _has_hold_reasons(sample: Sample) -> bool:
    """Whether most lines start as HTCondor words a hold. `-af HoldReason` prints nothing else to know it by."""
    content = list(content_lines(sample))
    usual = list(filter(None, map(_USUAL_REASON.match, content)))
    return len(usual) * 2 > len(content) and any(each["reason"] for each in usual)
