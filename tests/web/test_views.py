"""What the console's pages say, for a store and a clock that the test chooses."""

import html
import re
from urllib.parse import parse_qsl

from logpipe.web.console import now, search, views
from logpipe.web.console.visit import Visit
from tests.analysis.condor import CE, MEMORY, held, job_table, ms, routed, submitted
from tests.analysis.farms import Farm
from tests.analysis.outage_days import resource
from tests.web.pages import NOW, answers_at, words

SOON = ms("12:01:00")
RUNNING = submitted("1.0", "09:00:00") + routed("1.0", "11:59:00")


def shown(pool, view="", now_ms=SOON, **params):
    answers, visit = answers_at(pool.store, pool.config, now_ms), Visit(view, params)
    if view:
        return views.page(answers, visit)
    sides = [views.side_topic(answers, visit, each) for each in now.SIDE_TOPICS]
    return views.first_page(visit, views.variables_of(answers, visit), sides)


def states(text):
    return dict(map(reversed, re.findall(r'class="topic (\w+)">.*?<a [^>]*>(.*?)<', text, re.DOTALL)))


def test_the_first_page_is_of_the_last_day_and_of_all_that_is_still_held_or_open(pool):
    old = (routed("5.0", "09:00:00") + held("5.0", "09:10:00", MEMORY, 34)).replace("2026-03-10", "2026-03-01")
    pool.read({"EventLog": old + RUNNING})
    text = shown(pool)
    assert "Since 2026-03-09 12:01" in words(text) and "<h1>1 job is held</h1>" in text
    assert "1 job is held for memory (1). Of these, 1 would be held again." in words(text, "summary")
    assert states(text)["CE outages"] == "ok" and "Partly covered" in text

    pool.read({"GridmanagerLog.pilot": resource(11, CE, "now down") + resource(12, CE, "still down")})
    assert "<h1>1 CE is failing and 1 job is held</h1>" in shown(pool)
    assert "1 CE is failing" not in shown(pool, ce="ce99") and "ok" not in states(shown(pool, ce="ce99")).values()


def test_a_bar_of_the_timeline_leads_to_its_holds(pool):
    pool.read({"EventLog": RUNNING + held("1.0", "11:59:30", MEMORY, 34) + held("2.0", "09:10:00", MEMORY, 34)})
    links = re.findall('<a tabindex="-1" href="./holds\\?(.*?)"', shown(pool, "incidents"))
    pages = [shown(pool, "holds", **dict(parse_qsl(html.unescape(each)))) for each in links]
    assert sorted(re.findall(r"Job (\S+) of", " ".join(map(words, pages)))) == ["1.0", "2.0"]


def test_nothing_stays_green_when_the_logs_stop(pool):
    pool.read({"EventLog": RUNNING, "condor_q.txt": job_table("12:00:00", {"1.0": "R"})})
    for view in ("", "incidents", "holds", "jobs", "queues", "sources"):
        assert "badge ok" in shown(pool, view)
        for params in ({}, {"since": "1h"}):
            text = shown(pool, view, NOW, **params)
            assert "badge ok" not in text and "No source is overdue" not in text
    assert "Was OK" in shown(pool, "queues", NOW) and "Stale" in words(shown(pool, "sources", NOW), "sources")


def test_a_suspect_node_is_on_the_first_page_and_has_its_drain_command(pool):
    farm = Farm(nodes=12, jobs=250)
    pool.read({"history": farm.history()})
    assert f"Node {farm.hole} is a suspect." in words(shown(pool, now_ms=NOW), "summary")
    copied = re.findall('<pre tabindex="0">(.*?)</pre>', shown(pool, "jobs", NOW, by="node"))
    suspects = answers_at(pool.store, pool.config, NOW).jobs().found["suspects"]
    assert list(map(html.unescape, copied)) == [each["drain"] for each in suspects] != []


def test_release_commands_are_whole_and_are_never_those_of_the_past(pool):
    jobs = [f"{number}.0" for number in range(1, 251)]
    pool.read({"EventLog": "".join(held(job, "09:00:00", "Transfer failed: timed out", 13) for job in jobs)})
    commands = answers_at(pool.store, pool.config, SOON).releases().found["commands"]
    assert len(commands) == 2 and "\n".join(commands) in shown(pool, "holds")
    assert "condor_release" not in shown(pool, "holds", until="2026-03-10T10:00")


def test_a_search_counts_every_match_and_says_when_the_fields_count_only_some(pool, monkeypatch):
    monkeypatch.setattr(search, "SAMPLE", 60)
    pool.read({"EventLog": "".join(held(f"{n}.0", f"{9 + n // 40:02}:00:00", 'A "b" \\ c*') for n in range(1, 80))})
    text = shown(pool, "search", page="2", by="hold.reason")
    assert re.findall(r"<title>(2026.*?)</title>", text) in (
        bars := ["2026-03-10 09:00: 39 events", "2026-03-10 10:00: 40 events"],
        bars[::-1],
    )
    assert "51 to 60 of 79" in words(text) and "These count the newest 60 events only." in text
    assert "<h1>79 events</h1>" in shown(pool, "search", q=search.term_for("hold.reason.keyword", 'A "b" \\ c*'))
