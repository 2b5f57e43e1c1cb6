"""Hostile text, and more data than a page can hold."""

import dataclasses
import random
import re
import string
from itertools import cycle, islice, pairwise

import pytest

from logpipe.analysis.accounting.kinds import KINDS, FindingKind
from logpipe.analysis.accounting.rows import Fault
from logpipe.web import limits
from logpipe.web.axis import Extent
from logpipe.web.causes import CauseKey
from logpipe.web.limits import Excerpt, shown
from logpipe.web.timeline import Bar
from tests.analysis.accounting import apel
from tests.analysis.condor import held, ms, routed
from tests.analysis.outage_days import downtime, resource
from tests.analysis.test_queues_batch import squeue
from tests.analysis.yarn_logs import Leaf, blocks, line
from tests.web.pages import FIVE_MB, MARKUP, content_of, page_of, words

HOSTILE = f"{MARKUP}\u202e\x1b\0"
OWN_ELEMENTS = (
    "html head meta title link style body header main footer section article aside h1 h2 h3 p div span a b strong bdi "
    "code samp pre details summary time ul li dl dt dd table thead tbody tr th td "
    "svg defs pattern path rect line text g"
)
SUSPECT = dict.fromkeys(("node", "site", "evidence", "drain"), "text") | {
    **dict.fromkeys(("since", "last_failure"), "2026-03-10T09:00:00.000Z"),
    "active": True,
    "commonest_failure": {"name": "text", "jobs": 1},
}
OWN_WORDS = {
    "id",
    "by",
    "since",
    "last_failure",
    "action",
    "letter",
    "severity",
    "system",
    "status",
    "scope",
    "when",
    "start",
}
"""The fields that no log or setting has a say in."""


def rewritten(value, text):
    """With `text` in place of every text that a user can choose."""
    if isinstance(value, str):
        return text
    if isinstance(value, FindingKind):
        return value
    if isinstance(value, list) or type(value) is tuple:
        return type(value)(rewritten(each, text) for each in value)
    if type(value) is dict:
        return {key: each if key in OWN_WORDS else rewritten(each, text) for key, each in value.items()}
    if isinstance(value, tuple):
        return type(value)(**rewritten(value._asdict(), text))
    if dataclasses.is_dataclass(value):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        own = {"name": value.name} if hasattr(value, "cases") else {}
        return type(value)(**rewritten(fields, text) | own)
    return value


def full(items, limit):
    return Excerpt(list(islice(cycle(items), limit)), 10**9)


def fullest(content):
    """Every list at its limit, and every optional text there."""
    replace = dataclasses.replace
    parts = [(CauseKey("A", colour, "kind"), 10**9) for colour in range(limits.COLOURS + 1)]
    lane = content.timeline.lanes.shown[1]
    lane = replace(
        lane,
        incidents=full(lane.incidents, limits.MARKS_PER_LANE),
        downtimes=full(lane.downtimes, limits.MARKS_PER_LANE),
        bars=[Bar(Extent(12.34, 1.23), 0, parts, 7 * 10**9)] * limits.BUCKETS,
        holds=parts,
    )
    incident = content.incidents.all[1]
    incident = replace(
        incident, about=incident.about | {"evidence": ["sentence"] * 9}, causes=full(incident.causes, limits.PLACES)
    )
    incidents = [replace(incident, number=number) for number in range(limits.INCIDENT_ROWS + 1)]
    cause = content.holds.causes.shown[0]
    places = dict.fromkeys(cause.places, full([("place", 1)], limits.PLACES))
    cause = replace(
        cause,
        about=cause.about | {"name": "name", "actions": [{"action": None, "jobs": 1, "advice": "text"}] * 4},
        places=places,
    )
    cluster = content.queues.clusters.shown[0]
    cluster = replace(cluster, queues=full(cluster.queues, limits.QUEUES_PER_SOURCE))
    finding = content.accounts.findings[0]
    finding = replace(
        finding, cases=full(finding.cases, limits.JOBS), changes=full([("site", "change")], limits.PLACES)
    )
    fault = Fault("finding", "site", "detail", "path", 0, "job")
    finding = replace(finding, faults=full([(fault, 10**9)], limits.PLACES))
    findings = [replace(finding, name=name, kind=kind) for name, kind in KINDS.items()]
    # Only the absence of a line or of a message can be in doubt.
    findings += [replace(each, status=status) for each in findings[:5] for status in ("pending", "unverified")]
    notes = full(["note"], limits.NOTES)
    totals = full(content.accounts.totals, limits.TOTALS)
    return replace(
        content,
        question=content.question._replace(site="site", ce="ce"),
        timeline=replace(content.timeline, lanes=full([lane], limits.LANES)),
        incidents=replace(content.incidents, all=incidents, coverage=content.incidents.coverage.lacking("gap")),
        holds=replace(content.holds, causes=full([cause], limits.CAUSES)),
        rates=replace(
            content.rates, groups=full(content.rates.groups, limits.RATES), suspects=full([SUSPECT], limits.SUSPECTS)
        ),
        queues=replace(content.queues, clusters=full([cluster], limits.SOURCES)),
        accounts=replace(
            content.accounts, totals=totals, findings=findings, left_out=notes, warnings=notes, gaps=notes
        ),
    )


def assert_only_text(tab):
    elements = tab.evaluate("[...document.querySelectorAll('*')].map(each => each.localName)")
    assert set(elements) <= set(OWN_ELEMENTS.split()) and elements.count("style") == 1
    assert tab.locator("[onerror], [src], [style], a:not([href^='#'])").count() == 0
    assert tab.evaluate("document.documentElement.textContent").replace("\n", "").isprintable()


def test_text_stays_text_in_every_place_that_shows_any(example, view, monkeypatch):
    for name in ("LANES", "BUCKETS", "CAUSES", "SOURCES", "JOBS", "INCIDENT_ROWS"):
        monkeypatch.setattr(limits, name, 2)  # more of the same only takes longer
    monkeypatch.setattr(limits, "INCIDENTS", 1)
    tab = view(page_of(rewritten(fullest(example()), HOSTILE)), 360)
    assert_only_text(tab)
    for part in (
        "header",
        "#gaps",
        "#summary",
        "#timeline",
        "#incidents",
        "#causes",
        "#rates",
        "#queues",
        "#accounting",
    ):
        assert MARKUP + r"\u202e\x1b\x00" in tab.text_content(part)


def test_hostile_logs_stay_text_all_the_way(pool, view):
    ce, reason = "ce01.example.org", f"{MARKUP}\u202e at https://bob:Fake-Pa55word@example.org " + "x" * 20_000
    files = {
        "EventLog": "".join(
            routed(f"{job}.0", "09:00:00") + held(f"{job}.0", "09:10:00", reason) for job in range(1, 30)
        ),
        "downtimes.xml": downtime(ce, 8, 10).replace("New disks", f"<![CDATA[{MARKUP}]]>"),
        "squeue.txt": squeue(f"7|batch|<b>chem|ann|PENDING|{MARKUP}"),
        "blah-<img src=x>": apel.blah("<img/src=x>", fqan="/<svg>/Role=x"),
        "batch-1": apel.batch("<script>alert(1)</script>"),
    }
    pool.read(files, site=MARKUP)
    tab = view(page_of(content_of(pool.store, pool.config)), 360)
    assert_only_text(tab)
    assert all(MARKUP in tab.text_content(part) for part in ("#timeline", "#incidents", "#causes", "#queues"))
    assert "<script>alert(1)</script>" in tab.text_content("#accounting")
    assert "Fake-Pa55word" not in tab.content()


def test_the_policy_would_stop_markup_that_got_through(example, view):
    smuggled = "<script>document.title = 'ran'</script><style>h1 {display: none}</style></main>"
    tab = view(page_of(example()).replace("</main>", smuggled))
    assert tab.title() != "ran" and tab.is_visible("h1")
    assert ["Content Security Policy" in each for each in view.troubles] == [True, True]
    view.troubles.clear()


def test_a_secret_is_taken_out_before_a_text_is_cut():
    for padding in range(0, limits.TEXT_LENGTH, 7):
        assert "Pa55" not in shown(f"{'x' * padding} https://bob:Pa55Pa55Pa55Pa55@example.org {'y' * 1000}")


def test_the_fullest_page_is_under_5_mb(example):
    page = page_of(rewritten(fullest(example()), '"' * 1000))  # no character takes more bytes
    assert FIVE_MB / 2 < len(page.encode()) < FIVE_MB


@pytest.fixture
def crowded(pool):
    """300 each of CEs that went down, holds with a wording of their own, queues, VOs and lost jobs."""
    chance, numbers = random.Random(1), range(1, 301)

    def wording():
        return " ".join("".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(4))

    downs = [(1 + n / 100, f"ce{n}.example.org") for n in numbers]
    changes = [(at + hours, ce, state) for at, ce in downs for hours, state in ((0, "now down"), (0.5, "now up"))]
    files = {
        "GridmanagerLog.pilot": "".join(resource(*each) for each in sorted(changes)),
        "EventLog": "".join(
            routed(f"{n}.0", "00:10:00", f"ce{n}.example.org") + held(f"{n}.0", "00:20:00", wording()) for n in numbers
        ),
        "squeue.txt": squeue(*(f"{n}|batch|account{n}|ann|PENDING|Priority" for n in numbers)),
        "dump.log": line(ms("10:00:00"), blocks(*(Leaf(f"root.q{n}", (1, 1), (20, 5)) for n in range(100)))),
        "blah-1": "".join(apel.blah(apel.job_id(n), fqan=f"/vo{n}/Role=pilot") for n in numbers),
        "batch-1": apel.batch(apel.job_id(9999), end=apel.END + 3 * apel.DAY),
    }
    pool.read(files)
    outages = pool.config.outages.model_copy(update={"min_ces": 10_000})  # or the submit host gets the blame
    return content_of(pool.store, pool.config.model_copy(update={"outages": outages}))


def test_with_hundreds_of_everything_the_page_counts_all_and_says_what_it_leaves_out(crowded, view):
    page = page_of(crowded)
    assert len(page.encode()) < FIVE_MB / 5
    assert view(page, 360).inner_text("h1") == "300 CEs failed, 300 jobs were held and APEL will lose 301 jobs"
    assert {each.about["subject"] for each in crowded.incidents.cards} <= {lane.host for lane in crowded.timeline.lanes}
    assert len({each.key.label for each in crowded.holds.causes}) == limits.CAUSES
    assert re.findall(r"Not shown: (.*?)[.,] .*?logpipe (.*?) (?:lists|and)", words(page)) == [
        ("at least 276 more hosts", "outages"),
        ("200 more incidents", "outages"),
        ("285 more causes", "holds --limit 0"),
        ("90 more queues", "queues --csv"),
        ("290 more queues", "queues --csv"),
        ("271 more rows", "accounting"),
        ("290 more jobs", "accounting --finding blah_without_batch"),
    ]


@pytest.mark.parametrize("earlier", ["2026-03-10 08:59", "2026-01-02 09:00", "2025-06-01 09:00", "2011-03-10 09:00"])
def test_a_span_of_a_minute_or_of_years_has_visible_bars_and_labels_that_stay_apart(pool, view, earlier):
    pool.read({"EventLog": held("1.0", "09:00:00").replace("2026-03-10 09:00", earlier) + held("2.0", "09:00:00")})
    tab = view(page_of(content_of(pool.store, pool.config)), 320)
    bars, labels = ([each.bounding_box() for each in tab.locator(css).all()] for css in (".bar", ".scale text:visible"))
    assert len(bars) == 2 and all(bar["width"] >= 2 and bar["height"] >= 5 for bar in bars)
    assert len(labels) >= 2 and all(left["x"] + left["width"] < right["x"] for left, right in pairwise(labels))
