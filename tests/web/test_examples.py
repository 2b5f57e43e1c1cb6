"""The report of examples/, in a browser and against the other commands."""

import re

import pytest

from logpipe.stores.window import Window
from tests.analysis.condor import ms
from tests.support.command import Logpipe
from tests.web.pages import EXAMPLES, page_of, words

SOUTH, NORTH = "ce02.south.example.org", "ce01.north.example.org"


@pytest.fixture(scope="module")
def page(demo, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    demo("report", "-o", path)
    return path.read_text(encoding="utf-8")


def test_the_first_screen_says_which_ce_failed_which_holds_it_caused_and_which_jobs_apel_loses(view, page):
    tab = view(page)
    assert tab.inner_text("h1") == "2 CEs failed, 64 jobs were held and APEL will lose 7 jobs"
    summary = tab.locator("#summary")
    text = summary.inner_text()
    assert f"CE {SOUTH} was failing jobs from 2026-03-10 09:10 to 10:36 (1 h 25 min), not declared." in text
    assert "It caused 57 holds, all for authentication." in text
    assert f"CE {NORTH} was down from 2026-03-10 13:05 to 13:50 (45 min), as declared." in text
    assert len(set(re.findall(rf"{NORTH}#\S+", text))) == 7
    box = summary.bounding_box()
    assert box["y"] + box["height"] < tab.viewport_size["height"]


def test_the_timeline_puts_incidents_downtimes_and_holds_at_their_times(view, page):
    tab = view(page)
    lanes = tab.locator(".lane:not(.ruler)")
    assert lanes.locator("strong").all_inner_texts() == [SOUTH, NORTH, "arc1.south.example.org"]
    nine, noon = (tab.locator(".scale text", has_text=label).bounding_box() for label in ("09:00", "12:00"))

    def hours(lane, selector):
        box = lanes.nth(lane).locator(selector).first.bounding_box()
        zero, hour = nine["x"] + nine["width"] / 2, (noon["x"] - nine["x"]) / 3
        return pytest.approx([9 + (x - zero) / hour for x in (box["x"], box["x"] + box["width"])], abs=0.15)

    assert hours(0, ".undeclared rect") == [9 + 10 / 60, 10 + 36 / 60]
    assert hours(1, ".declared rect") == [13 + 5 / 60, 13 + 50 / 60]
    assert hours(1, ".outage") == [13, 14]
    assert hours(1, ".bar .c3") == [13, 13.25]
    assert hours(2, ".at-risk") == [15, 17]


@pytest.mark.parametrize(("width", "scheme"), [(320, "light"), (720, "dark"), (1920, "dark")])
def test_text_is_readable_at_any_width_in_light_and_dark(view, page, width, scheme):
    def luminance(colour):
        red, green, blue = (((int(each) / 255 + 0.055) / 1.055) ** 2.4 for each in re.findall(r"\d+", colour))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    tab = view(page, width, color_scheme=scheme)
    paper = luminance(tab.evaluate("getComputedStyle(document.querySelector('.card')).backgroundColor"))
    inks = tab.evaluate("[...new Set([...document.querySelectorAll('main *')].map(e => getComputedStyle(e).color))]")
    assert (paper < 0.5) == (scheme == "dark")
    assert min(max(ink / paper, paper / ink) for ink in map(luminance, inks)) > 4.5


def test_it_prints_dark_on_white_even_from_a_dark_screen(view, page):
    tab = view(page, color_scheme="dark")
    tab.emulate_media(media="print")
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert 2 <= len(re.findall(rb"/Type /Page\b", tab.pdf(format="A4"))) <= 6


def test_every_link_leads_to_a_part_of_the_page(page):
    targets = set(re.findall('<a [^>]*href="([^"]*)"', page))
    assert sum(each.startswith("#incident-") for each in targets) == 2
    assert targets <= {f"#{each}" for each in re.findall(' id="([^"]*)"', page)}


@pytest.mark.parametrize(
    ("flags", "question"),
    [
        ((), {}),
        (
            ("--site", "SOUTH", "--since", "2026-03-10T09:30", "--until", "2026-03-10T11:20"),
            {"site": "SOUTH", "window": Window(ms("09:30:00"), ms("11:20:00"))},
        ),
        (("--site", "NORTH", "--until", "2026-03-10T13:20"), {"site": "NORTH", "window": Window(None, ms("13:20:00"))}),
    ],
)
def test_the_numbers_are_those_of_the_commands(demo, example, flags, question):
    content = example(**question)
    page = page_of(content)
    assert [each.about for each in content.incidents.cards] == demo.json("outages", *flags)["incidents"]

    holds, text = demo.json("holds", *flags), words(page, "causes")
    at = f" at {flags[-1].replace('T', ' ')}" if flags else ""
    assert f"{holds['jobs']} jobs, {holds['still_held']} still held{at}, {holds['total_causes']} cause" in text
    assert re.findall(r"(\d+) jobs? 2026.*?(\d+) still held.*? ([0-9a-f]{12}) ", text) == [
        (str(cause["jobs"]), str(cause["still_held"]), cause["id"]) for cause in holds["causes"]
    ]
    assert sum(bar.holds for lane in content.timeline.lanes for bar in lane.bars) == holds["holds"]

    queues, text = demo.json("queues", *flags)["queues"], words(page, "queues")
    assert page.count('class="queue"') == len(queues)
    assert all(f"{queue['name']}{queue['why']}" in text for queue in queues)

    accounting, text = demo.json("accounting", *flags), words(page, "accounting")
    assert re.findall(r"2026-03 (\d+) jobs? (?:(\S+) HS23-hours predicted from the files )?(\d+) job", text) == [
        (str(row["jobs"]), f"{row['hs23_hours']:,.0f}" if row["jobs"] else "", str(row["lost_jobs"]))
        for row in accounting["totals"]
    ]
    assert set(re.findall(rf"{NORTH}#\S+", text)) == {job for jobs in accounting["findings"].values() for job in jobs}


def test_queues_are_measured_against_their_shares_worst_first(page):
    text = words(page, "queues")
    captions = (
        "uses 32 GiB; its fair share is 256 GiB",
        "has used 291% of its share",
        "2 held or idle; its limit is 20",
    )
    positions = [text.index(caption) for caption in captions]
    assert positions == sorted(positions)


def test_a_starved_queue_has_its_start_and_the_queue_that_holds_its_memory(page):
    text = words(page, "queues")
    assert "the wait began at 2026-03-10 14:00 UTC" in text
    assert re.search(
        r"Over share ?root.adhoc.*? holds 348 GiB \(fair share 128 GiB\) while root.production waits", text
    )


def test_a_server_gives_the_same_page_and_its_password_is_not_in_it(page, server_url, index_prefix, tmp_path):
    url = server_url.replace("://", "://reader:Fake-Pa55word@")
    logpipe = Logpipe(tmp_path / "data", "--config", EXAMPLES, "--es", url, "--index-prefix", index_prefix)
    logpipe("ingest")
    logpipe("report", "-o", tmp_path / "report.html")
    pages = page, (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Fake-Pa55word" not in pages[1]
    embedded, served = (re.sub("<time>.*?</time>", "", each) for each in pages)
    assert served == embedded
