"""What a query finds, on every store."""

from zoneinfo import ZoneInfo

import pytest

from logpipe.analysis.search import Search
from logpipe.stores.query import AllOf, AnyOf, Equals, Not, Query, Range
from tests.stores.documents import DATASET, NINE_MS, document, fill, hits, query

HOUR = 3_600_000
REASON = "SECMAN:2007:Failed to authenticate with ce02.south.example.org:9619"

# Newest first, so that hits come in the order of the alphabet.
EVENTS = [
    document("a", {"message": "Job was evicted", "job.id": "7.0", "job.exit_code": -1}, at=NINE_MS + 24 * 30 * HOUR),
    document(
        "b",
        {
            "message": "Job was held.",
            "event.action": "hold",
            "job.id": "123.0",
            "hold.reason": REASON,
            "hold.signature": "cafe01",
            "site.name": "SOUTH",
            "observer.site": "NORTH",
            "log.file.path": "/var/log/condor/EventLog",
            "log.file.fingerprint": "f1",
        },
        at=NINE_MS + 15 * HOUR - 1,
    ),
    document(
        "c",
        {
            "event.dataset": "lsf.job",
            "message": "TERM_MEMLIMIT: job killed, on hold",
            "job.id": "123[4]",
            "job.name": "a*b [x]",
            "job.exec_hosts": ["wn one", "two"],
            "job.cores": 8,
            "job.cpu_seconds": 1.5,
            "job.memory_max_bytes": 2**53 + 1,
            "job.start_time": "2026-03-09T23:30:00.000Z",
            "site.name": "SOUTH",
        },
        at=NINE_MS + 500,
    ),
    document("d", {"message": "Größe ПРЕВЫШЕНА 日本語 🔥", "ce.id": "host:9619/x", "job.cores": 1, "user.name": "Ann"}),
    document(
        "e",
        {"message": "queue", "yarn.queue.leaf": False, "yarn.queue.usage.custom.yarn_io_gpu": 4, "user.name": "ann"},
        at=NINE_MS - 9 * HOUR,
    ),
    document("f", {"message": "long", "user.dn": "needle " + "x " * 5000, "job.id": "9" * 70}, at=NINE_MS - 10 * HOUR),
    document("h", {"event.dataset": "logpipe.heartbeat", "message": "job"}, at=NINE_MS - 11 * HOUR),
]

EXPECTED = {
    "": "abcdef",
    "*": "abcdef",
    "job": "abc",
    "HELD": "b",
    "hel": "",
    '"was held"': "b",
    '"held was"': "",
    "held was": "b",
    "hold": "bc",
    "term_memlimit": "c",
    "memlimit": "",
    "*memlimit": "c",
    '"SECMAN:2007"': "b",
    "ce02.south.example.org": "b",
    "example.org": "",
    "*.example.org": "b",
    "ce02.sou*": "b",
    "ce*.south.example.org": "b",
    "AUTH*": "b",
    "h?ld": "bc",
    "größe": "d",
    "grosse": "",
    "превышена": "d",
    "本語": "d",
    "🔥": "d",
    # Not every field has words, and a phrase stays within one value.
    "condor": "",
    "cafe01": "",
    '"wn one"': "c",
    '"one two"': "",
    '"held hold"': "",
    "message:hold": "c",
    "message:authenticate": "",
    "hold.reason:authenticate": "b",
    "hold.reason:Auth*": "b",
    f'hold.reason.keyword:"{REASON}"': "b",
    "hold.reason.keyword:SECMAN": "",
    "hold.reason.keyword:SECMAN:*": "b",
    "event.action:hold": "b",
    "job.id:123.0": "b",
    "job.id:123": "",
    "job.id:123[4]": "c",
    "job.id:123[*": "c",
    "job.id:123*": "bc",
    "job.id:(7.0 OR 123.0)": "ab",
    f"job.id:{'9' * 70}": "f",
    f"job.id:{'9' * 69}": "",
    f"job.id:{'9' * 64}": "",
    "job.id:[123 TO 7}": "bc",
    r"job.name:a\*b*": "c",
    r"job.name:a\**x\?": "",
    'job.name:"a*"': "",
    "log.file.path:/var/log/*": "b",
    "log.file.fingerprint:f1": "b",
    "ce.id:host:9619/x": "d",
    "user.name:ann": "e",
    "user.name:A*": "d",
    "ann": "de",
    "job.exec_hosts:two": "c",
    "job.exec_hosts:wn": "",
    "NOT job.exec_hosts:two": "abdef",
    # A keyword that is too long has words, but no whole value.
    "needle": "f",
    "user.dn:needle*": "",
    "_exists_:user.dn": "",
    "job.exit_code:-1": "a",
    "job.exit_code:(-1 OR 3)": "a",
    "job.cores:>1": "c",
    "job.cores:>=1": "cd",
    "job.cores:{1 TO 8]": "c",
    "job.cores:[* TO 8}": "d",
    "job.cores:[* TO *]": "cd",
    "job.cores:[8 TO 1]": "",
    "NOT job.cores:>1": "abdef",
    "job.cpu_seconds:1.5": "c",
    f"job.memory_max_bytes:{2**53}": "",
    f"job.memory_max_bytes:>{2**53}": "c",
    "yarn.queue.leaf:false": "e",
    "yarn.queue.leaf:true": "",
    "yarn.queue.usage.custom.yarn_io_gpu:>3.5": "e",
    "yarn.queue.usage.custom.yarn_io_gpu:4": "e",
    "NOT yarn.queue.usage.custom.fpga:>0": "abcdef",
    "_exists_:hold.signature": "b",
    "hold.reason:*": "b",
    "-_exists_:job.id": "de",
    "@timestamp:2026-03-10": "bcde",
    "@timestamp:>2026-03-10": "a",
    "@timestamp:<=2026-03-10": "bcdef",
    "@timestamp:<2026-03-10": "f",
    "@timestamp:2026-03-10T09:00:00": "cd",
    "@timestamp:>2026-03-10T09:00:00": "abc",
    "@timestamp:>now-24h": "abc",
    "NOT @timestamp:2026-03-10": "af",
    "@timestamp:[0001-01-01 TO 9999-12-31]": "abcdef",
    "@timestamp:<1960-01-01": "",
    "job.start_time:2026-03-09": "c",
    "job was OR queue": "abe",
    "queue OR job -was": "ce",
    "job (evicted || killed)": "ac",
    "NOT (job OR queue)": "df",
    "!held && !killed && +job": "a",
    "event.dataset:lsf.job": "c",
    "event.dataset:lsf* OR queue": "ce",
    "NOT event.dataset:lsf.job": "abdef",
    "event.dataset:logpipe.heartbeat": "h",
    # Nothing in a value is SQL, FTS5 or the server's own syntax.
    'job.id:"x\' OR 1=1 --"': "",
    r'"job\" OR \"queue"': "",
    '"NEAR(job held)"': "",
    '"=hold"': "bc",
    '"held | hold"': "",
}


@pytest.fixture(scope="module")
def filled(new_store, place):
    with new_store(place) as store:
        fill(store, EVENTS)
        yield store


@pytest.mark.parametrize("text", EXPECTED)
def test_a_query_finds_these_events_newest_first(filled, text):
    assert "".join(hits(filled, text)) == EXPECTED[text]


def test_a_hit_is_the_document_as_written(filled):
    assert list(filled.search(query())) == EVENTS[:-1]


def test_a_limit_keeps_the_newest(filled):
    assert list(filled.search(query(), 2)) == EVENTS[:2]
    assert list(filled.search(query(), 0)) == []


def test_since_is_inclusive_and_until_is_not(filled):
    assert hits(filled, since_ms=NINE_MS, until_ms=NINE_MS + 500) == ["d"]
    assert hits(filled, "job", since_ms=NINE_MS + 500) == ["a", "b", "c"]
    assert hits(filled, "job", since_ms=NINE_MS + 501) == ["a", "b"]
    assert hits(filled, since_ms=NINE_MS + 1, until_ms=NINE_MS) == []


def test_a_site_is_where_the_job_runs_or_where_it_was_seen(filled):
    for name in ("SOUTH", "south", "So?t*"):
        assert hits(filled, Search(filled, query(), name).query) == ["b", "c"]
    assert hits(filled, Search(filled, query("held OR killed"), "NORTH").query) == ["b"]
    assert hits(filled, Search(filled, query(), "SOUT\\").query) == []


def test_a_day_is_the_day_in_the_zone(filled):
    assert hits(filled, "@timestamp:2026-03-10", zone=ZoneInfo("Europe/Zurich")) == ["c", "d", "e", "f"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (AnyOf(), ""),
        (Not(AllOf()), ""),
        (Not(AnyOf()), "abdef"),
        (Range("job.id"), "abf"),
        (Range("@timestamp", EVENTS[4]["@timestamp"], EVENTS[3]["@timestamp"], include_low=False), "d"),
        (Equals("@timestamp", EVENTS[3]["@timestamp"]), "d"),
        (Equals("no.such.field", "x"), ""),
        (AnyOf(tuple(Equals("job.id", f"{number}.0") for number in range(5000))), "ab"),
    ],
)
def test_a_condition_that_code_builds_finds_these_events(filled, condition, expected):
    assert "".join(hits(filled, Query((DATASET,), condition))) == expected


def nested(depth):
    text = "held"
    for level in range(depth):
        text = f"(job AND {text})" if level % 2 else f"(absent{level} OR {text})"
    return text


@pytest.mark.parametrize(
    "text",
    [
        nested(20),
        "NOT " * 20 + "held",
        " OR ".join(["held", *(f"job.cores:[{100 + number} TO 999]" for number in range(299))]),
        " OR ".join(["held", *(f"job.start_time:{2100 + number}-01-01" for number in range(299))]),
        " ".join(["held", *(f"-w{number}*" for number in range(299))]),
        f'held OR "{"a " * 4900}"',
        f"held OR *{'a' * 199}",
        f"held OR job.name:*a??????{'a' * 33}",
        f"held OR job.name:{'*a' * 100}",
        f"held OR job.name:{'🔥' * 9900}",
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_a_query_at_the_limits_is_answered(filled, text):
    assert hits(filled, Search(filled, query(text, since_ms=0), "SOUTH").query) == ["b"]
