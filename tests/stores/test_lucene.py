"""How a query's text is read. What it then finds is in test_search.py."""

import re
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logpipe.errors import UsageError
from logpipe.parsers.times import iso
from logpipe.schema import EVENT_DATASETS
from logpipe.stores.elastic.dsl import to_dsl
from logpipe.stores.lucene.moments import parse_moment
from logpipe.stores.query import AllOf, AnyOf, Equals, Exists, Not, Phrase, Range, Wildcard
from tests.stores.documents import NINE_MS, query

ZURICH = ZoneInfo("Europe/Zurich")
A, B, C = (Phrase(None, word) for word in "abc")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" \n", AllOf()),
        ("*:*", AllOf()),
        ("a b OR c", AnyOf((AllOf((A, B)), C))),
        ("a OR b c", AnyOf((A, AllOf((B, C))))),
        ("NOT a b -c", AllOf((Not(A), B, Not(C)))),
        ("a&&(b||!c)", AllOf((A, AnyOf((B, Not(C)))))),
        ("+a AND NOT(b)", AllOf((A, Not(B)))),
        ("job.id: 1", Equals("job.id", "1")),
        ("job.id : -x", Equals("job.id", "-x")),
        ("job.name:not", Equals("job.name", "not")),
        (r"job.name:a\ b\*\(", Equals("job.name", "a b*(")),
        (r'job.name:"a \"b\" *"', Equals("job.name", 'a "b" *')),
        ("(job.name:f(x))", Equals("job.name", "f(x)")),
        ("job.name:a~b^c", Equals("job.name", "a~b^c")),
        ("job.status:!held", Not(Equals("job.status", "held"))),
        ("log.file.path:/var/log/", Equals("log.file.path", "/var/log/")),
        ("ce.id:(h:1/x OR h:2/*)", AnyOf((Equals("ce.id", "h:1/x"), Wildcard("ce.id", "h:2/*")))),
        ("job.cores >= 4", Range("job.cores", 4)),
        (
            "job.cores:(>-1 <8)",
            AllOf((Range("job.cores", -1, include_low=False), Range("job.cores", None, 8, True, False))),
        ),
        ("job.cpu_seconds:[-1e3 to .5}", Range("job.cpu_seconds", -1000.0, 0.5, include_high=False)),
        ("yarn.queue.leaf:TRUE", Equals("yarn.queue.leaf", True)),
        ("_exists_:(job.id OR hold.reason.keyword)", AnyOf((Exists("job.id"), Exists("hold.reason.keyword")))),
        ("@timestamp:>=2026-03-10 09:00", Range("@timestamp", iso(NINE_MS), include_high=False)),
        ("@timestamp:2026-03-10T10:00+01:00", Range("@timestamp", iso(NINE_MS), iso(NINE_MS + 60_000), True, False)),
        ("ce01.north*", AllOf((Phrase(None, "ce01"), Wildcard(None, "north*")))),
    ],
)
def test_a_query_is_read_as(text, expected):
    assert query(text).condition == expected


@pytest.mark.parametrize(
    "text", ["https://ce.example.org/x", "<10.0.0.1:9618>", "09:10:00", "--password", "main()", "[warn]", "TO", "a=b"]
)
def test_text_from_a_log_can_be_pasted(text):
    assert query(text).condition == Phrase(None, text)


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("a hold.resaon:x", 3, "did you mean hold.reason?"),
        ("status:held", 1, "did you mean job.status?"),
        ("site:NORTH", 1, "did you mean site.name?"),
        ("Job.ID:1", 1, "did you mean job.id?"),
        ("message.keyword:x", 1, "did you mean message?"),
        ("_exists_:jobid", 10, "did you mean job.id?"),
        ("yarn.limit.custom.*:1", 1, "did you mean yarn.limit.custom.NAME?"),
        ("(SECMAN:2007)", 2, 'quote it: "SECMAN:2007"'),
        ("a and b", 3, "write the operator as AND"),
        ("not(a)", 1, "write the operator as NOT"),
        ("job not found", 5, 'quote it: "not"'),
        ("job.id=5", 1, "write job.id:VALUE"),
        ("job.name:'a b'", 10, "double quotes"),
        ("job.cores:many", 11, 'takes a whole number, not "many"'),
        ("job.cores:1.5", 11, "whole number"),
        ("job.cores:1*", 11, "whole number"),
        ("job.cores:٣", 11, "whole number"),
        (f"job.cores:{2**63}", 11, "whole number"),
        ("job.cpu_seconds:[1 TO 1e999]", 23, "takes a number"),
        ("job.cpu_seconds:nan", 17, "takes a number"),
        ("yarn.queue.leaf:1", 17, "true or false"),
        ("@timestamp:>2026-02-30", 13, "takes a date like 2026-03-10"),
        ("message:>a", 10, "has no ranges"),
        ("[1 TO 2]", 2, "needs a field"),
        ("job.cores:[1 2]", 11, "[1 TO 5]"),
        ("job.cores:>", 12, "a value is missing"),
        ("a job.id:", 3, "missing after job.id"),
        ("a AND", 3, "missing after AND"),
        ("a && || b", 6, "missing before ||"),
        ("()", 2, "missing before )"),
        ("a (b", 3, "never closed"),
        ("a) b", 2, "closes nothing"),
        ('a "b', 3, "never closed"),
        ("a\\", 2, "backslash"),
        ("a - b", 3, "holds no word"),
        ("held~2", 5, "fuzzy"),
        ('"a b"~', 6, "proximity"),
        ("held^2", 5, "boosting"),
        ("job.id:/1.*/", 8, "regular expressions are not supported"),
        ("a \udcff", 3, "UTF-8"),
        ("a" * 10_001, 10_001, "10,000 characters"),
        ("(" * 5000, 21, "nested more than 20 deep"),
        ("!" * 5000 + "a", 5001, "nested more than 20 deep"),
        ("a " * 301, 601, "300 clauses"),
        ("*a???????", 1, "6 may be ?"),
        ("*?" + "a" * 40, 1, "40 characters"),
        ("a" * 200 + "*", 1, "200 characters"),
        ("*.*.*.*.*.*", 1, "too vague"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_mistake_is_an_error_with_its_column_and_its_fix(text, column, advice):
    with pytest.raises(UsageError, match=f"^query, column {column}: .*{re.escape(advice)}"):
        query(text)


def test_own_datasets_are_searched_only_when_they_are_named():
    assert query("heartbeat.files:1 OR event.dataset:*").datasets == EVENT_DATASETS
    assert query("NOT event.dataset:logpipe.heartbeat").datasets == EVENT_DATASETS
    assert query("a OR event.dataset:(x OR logpipe.snap*)").datasets == (*EVENT_DATASETS, "logpipe.snapshot")


PIECES = [
    *"a1é ()[]{}\"\\:*?+-!<>=~^/.'\n\x1b",
    *[
        " AND ",
        " OR ",
        "NOT ",
        " TO ",
        "&&",
        "job.id:",
        "job.cores:",
        "message:",
        "@timestamp:",
        "_exists_:",
        "now",
        "1d",
    ],
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_a_query_or_one_line_that_says_where_it_is_wrong(text):
    try:
        assert orjson.dumps(to_dsl(query(text).condition))
    except UsageError as error:
        assert str(error).isprintable()
        assert 1 <= int(re.match(r"query, column (\d+): ", str(error))[1]) <= len(text) + 1


def test_the_examples_in_the_manual_are_queries():
    manual = (Path(__file__).parents[2] / "docs" / "search.md").read_text()
    table = manual.partition("## Syntax")[2].partition("\n## ")[0]
    examples = [
        example for cell in re.findall(r"^\| (`.*?`) \|", table, re.MULTILINE) for example in cell.split("`")[1::2]
    ]
    assert len(examples) > 20
    for example in examples:
        assert query(example.replace("\\|", "|")).condition != AllOf()


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2026-03-10", "2026-03-09T23:00:00.000Z", "2026-03-10T23:00:00.000Z"),
        ("2026-03-29", "2026-03-28T23:00:00.000Z", "2026-03-29T22:00:00.000Z"),
        ("2026-03-10 09:30", "2026-03-10T08:30:00.000Z", None),
        ("2026-03-10T09:30:01.25z", "2026-03-10T09:30:01.250Z", None),
        ("2026-03-10T09:30:00-0500", "2026-03-10T14:30:00.000Z", None),
        ("now", "2026-03-10T09:00:00.000Z", None),
        ("24h", "2026-03-09T09:00:00.000Z", None),
        ("now-7d", "2026-03-03T09:00:00.000Z", None),
        ("now+90m", "2026-03-10T10:30:00.000Z", None),
        ("99999w", "1970-01-01T00:00:00.000Z", None),
        ("9999-12-31", "9999-12-30T23:00:00.000Z", "9999-12-31T23:59:59.999Z"),
    ],
)
def test_since_and_until_differ_only_for_a_bare_date(text, start, end):
    assert iso(parse_moment(text, zone=ZURICH, now_ms=NINE_MS)) == start
    assert iso(parse_moment(text, zone=ZURICH, now_ms=NINE_MS, end=True)) == (end or start)


@pytest.mark.parametrize(
    "text", ["", "24", "1M", "10/03/2026", "2026-13-01", "2026-03-10T25:00", "now-1d/d", "\x1b[2J"]
)
def test_a_moment_that_is_unclear_is_refused_with_the_forms_that_work(text):
    with pytest.raises(UsageError, match="write it like 2026-03-10") as caught:
        parse_moment(text, zone=UTC, now_ms=NINE_MS)
    assert str(caught.value).isprintable()
