"""What a reader of the report needs, who has neither the store nor a script."""

import re
from dataclasses import replace

import pytest

from logpipe.stores.window import Window
from logpipe.web import limits
from tests.analysis.condor import CE, held, ms, routed
from tests.analysis.outage_days import downtime, resource
from tests.web.pages import EXAMPLES, FIVE_MB, content_of, page_of, words

OVERDUE, OPEN = "ce02.example.org", "ce03.example.org"


def with_jobs(content, *amounts):
    def holds(amount):
        return [{"submit_host": f"submit{n % 2}", "job_id": f"{amount + n}.0"} for n in range(amount)]

    pairs = zip(content.incidents.all, amounts, strict=True)
    incidents = [replace(each, about=each.about | {"holds": holds(amount)}) for each, amount in pairs]
    return replace(content, incidents=replace(content.incidents, all=incidents))


def test_an_incident_has_all_of_its_job_ids(example, demo):
    text = words(page_of(example()), "incidents")
    jobs = {hold["job_id"] for each in demo.json("outages")["incidents"] for hold in each["holds"]}
    assert len(jobs) > 50 and jobs <= set(text.split())
    assert "Not shown" not in text


def test_job_ids_fill_the_room_that_is_left_and_a_short_list_stays_whole(example, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_BYTES", FIVE_MB // 25)
    page = page_of(with_jobs(example(), 30_000, 1000))
    assert 0.99 < len(page.encode()) / limits.PAGE_BYTES <= 1
    long, short = (each.count(".0") for each in re.findall('class="all-ids".*?</pre>', page, re.DOTALL))
    assert short == 1000 and f"Not shown: {30_000 - long:,} more jobs. logpipe outages --json" in words(page)


def test_a_narrowed_page_says_what_is_as_of_its_end(example):
    page = page_of(example(window=Window(until_ms=ms("10:00:00"))))
    assert re.search(r"\d+ were still held at 2026-03-10 10:00", words(page, "summary"))
    assert "none still held." in words(page, "incidents")
    assert "This is how things stand now, and not how they stood at 2026-03-10 10:00." in words(page, "incidents")


def test_a_report_of_one_ce_has_its_incident_holds_queues_and_site_and_no_others(demo, tmp_path):
    demo("report", "--ce", "CE02", "-o", tmp_path / "page.html")
    text = words((tmp_path / "page.html").read_text("utf-8"))
    assert "1 CE failed and 58 jobs were held All sites CE CE02" in text and "SOUTH_UCORE" in text
    assert not any(each in text for each in ("CE ce01.north", "NORTH_MCORE", "root.production", "blah_missing_field"))


def test_a_printed_command_has_the_flags_of_the_page(example, monkeypatch):
    monkeypatch.setattr(limits, "JOBS", 1)
    client_cfg = EXAMPLES.parent / "apel-config" / "client.cfg"
    text = words(page_of(example(window=Window(ms("00:00:01")), site="NORTH", client_cfg=client_cfg)))
    assert f"--finding blah_missing_field --since 2026-03-10T00:00:01 --site NORTH --client-cfg {client_cfg}" in text
    assert "logpipe job ID" in text and "logpipe search" in text


@pytest.fixture
def ten_weeks(pool):
    """A declared, an overdue and an open incident, with holds for two causes of one category."""
    reasons = (
        f"Error connecting to schedd {CE}: AUTHENTICATE:1004:Failed to authenticate using SCITOKENS",
        "SECMAN:2010:Received DENIED from server for user pilot using method SCITOKENS",
    )
    changes = [(9, CE, "now down"), (9, OVERDUE, "now down"), (10, CE, "now up"), (15, OVERDUE, "now up")]
    changes += [(20, OPEN, "now down"), (21, OPEN, "still down")]
    holds = (routed(f"{n}.0", "09:00:00") + held(f"{n}.0", "09:10:00", reasons[n % 2]) for n in range(1, 5))
    files = {
        "EventLog": routed("99.0", "09:00:00").replace("2026-03-10", "2026-01-01") + "".join(holds),
        "GridmanagerLog.pilot": "".join(resource(*each) for each in changes),
        "north.xml": downtime(CE, 8.9, 10.1),
        "south/list.xml": downtime(OVERDUE, 8.9, 10.1).replace('"7', '"8'),
    }
    pool.read(files)
    return content_of(pool.store, pool.config)


def test_the_timeline_tells_incidents_and_causes_apart_and_leads_to_each(ten_weeks, view):
    tab = view(page_of(ten_weeks), 360)
    marks = tab.locator(".incident")
    assert sorted(each.get_attribute("class") for each in marks.all()) == [
        "incident declared",
        "incident overdue",
        "incident undeclared open",
    ]
    labels = tab.locator(".legend a").all_inner_texts()
    assert len(set(labels)) == 2 and all(each.startswith("authentication “") for each in labels)

    ribbon, bar = (tab.locator(each).last.bounding_box() for each in (".incident.declared rect", ".bar"))
    assert ribbon["y"] + ribbon["height"] < bar["y"]
    tab.locator(".incident.declared .span").click()
    assert f"CE {CE} was down" in tab.inner_text(":target")
    assert tab.evaluate("getComputedStyle(document.querySelector('#summary li a')).textDecorationLine") == "underline"
    card = tab.locator("#timeline .chart").bounding_box()
    assert all(each.bounding_box()["x"] >= card["x"] - 1 for each in tab.locator(".scale text:visible").all())
