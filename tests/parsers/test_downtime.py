from pathlib import Path

import pytest
from hypothesis import given

from logpipe.parsers.base import SNAPSHOT
from logpipe.parsers.downtime.entries import MAX_NESTING
from logpipe.parsers.registry import FORMATS
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, markers, recognised, records

FORM = FORMATS["downtime.declared"]
PROLOG = '<?xml version="1.0" encoding="UTF-8"?>\n'
HOST = "ce.example.org"


def tags(**texts):
    return "".join(f"<{tag}>{text}</{tag}>" for tag, text in texts.items() if text is not None)


def entry(id_="12", **changes):
    texts = {"HOSTNAME": HOST, "SERVICE_TYPE": "ARC-CE", "HOSTED_BY": "EAST", "SEVERITY": "OUTAGE"}
    texts |= {"DESCRIPTION": "Disks &amp; fans", "START_DATE": 1773147600, "END_DATE": 1773151200}
    return f'<DOWNTIME ID="{id_}" CLASSIFICATION="SCHEDULED">{tags(**texts | changes)}</DOWNTIME>\n'


def gocdb(*entries):
    return f"{PROLOG}<results>\n{''.join(entries)}</results>\n"


def osg(start="Mar 10, 2026 13:00 PM UTC"):
    services = "".join(tags(Service=tags(ID=1, Name=name, Description="A service")) for name in ("CE", "Squid"))
    texts = tags(ResourceGroup=tags(GroupName="WEST"), Services=services, ID=99, ResourceFQDN=HOST, StartTime=start)
    texts += tags(EndTime="Mar 11, 2026 00:00 AM UTC", Class="UNSCHEDULED", Severity="Severe", Description="Cooling")
    return PROLOG + tags(Downtimes=tags(PastDowntimes="", FutureDowntimes=tags(Downtime=texts)))


def read(text):
    return events(recognised(text), text, zone="Asia/Tokyo")


def keys(text):
    return [record.key for record in records(FORM, text) if record.key != SNAPSHOT]


def times(text, **options):
    return [marker["@timestamp"][5:-1] for marker in markers(FORM, text, **options)]


def test_a_gocdb_downtime_is_one_event_for_each_host_with_its_services_merged():
    text = gocdb(entry(), entry(HOSTNAME="se.example.org"), entry(HOSTNAME=HOST.upper(), SERVICE_TYPE="APEL"), entry())
    assert read(text)[0] == {
        "@timestamp": "2026-03-10T13:00:00.000Z",
        "event.time_source": "record",
        "event.dataset": "downtime.declared",
        "event.action": "downtime_declared",
        "message": "Disks & fans",
        "ce.host": HOST,
        "site.name": "EAST",
        "downtime.registry": "gocdb",
        "downtime.id": "12",
        "downtime.start": "2026-03-10T13:00:00.000Z",
        "downtime.end": "2026-03-10T14:00:00.000Z",
        "downtime.scheduled": True,
        "downtime.severity": "outage",
        "downtime.services": ["ARC-CE", "APEL"],
        "downtime.reported": "2026-06-15T12:00:00.000Z",
    }
    assert keys(text) == [f"gocdb 12 {HOST}", "gocdb 12 se.example.org"]


def test_the_nested_rendering_gives_the_same_events():
    hosts = (HOST, "se.example.org")
    services = "".join(tags(SERVICE=tags(HOSTNAME=host, SERVICE_TYPE="ARC-CE", HOSTED_BY="EAST")) for host in hosts)
    nested = entry(HOSTNAME=None, SERVICE_TYPE=None, HOSTED_BY=None, SERVICES=services)
    assert read(gocdb(nested)) == read(gocdb(*(entry(HOSTNAME=host) for host in hosts)))


def test_an_osg_downtime_is_not_mixed_up_with_its_services():
    (event,) = read(osg())
    names = ("downtime.id", "message", "site.name", "downtime.scheduled", "downtime.severity", "downtime.services")
    assert [event[name] for name in names] == ["99", "Cooling", "WEST", False, "severe", ["CE", "Squid"]]


@pytest.mark.parametrize(
    ("written", "clock"),
    [("14:05 PM", "14:05"), ("00:30 AM", "00:30"), ("12:00 PM", "12:00"), ("02:05 PM", "14:05"), ("12:30 AM", "00:30")],
)
def test_osg_times_have_a_24_hour_clock_and_am_or_pm(written, clock):
    assert read(osg(f"Mar 03, 2026 {written} UTC"))[0]["@timestamp"] == f"2026-03-03T{clock}:00.000Z"


def test_a_revision_in_an_appended_reply_has_the_same_key():
    text = osg() + osg("Mar 10, 2026 15:00 PM UTC") + "\n2026-03-10T08:00:00Z\n" + gocdb(entry())
    assert keys(text) == [f"osg 99 {HOST}", f"osg 99 {HOST}", f"gocdb 12 {HOST}"]
    assert_chunking_is_invisible(FORM, text)


@pytest.mark.parametrize(
    ("faulty", "problem"),
    [
        (entry(END_DATE=1773140000), "it ends before it starts"),
        (entry(HOSTNAME=None), "it names no host"),
        (entry(id_=""), "it has no id"),
        (entry(END_DATE=None), "it has no end"),
        (entry(START_DATE="9" * 5000), "its start is unreadable"),
        (entry(END_DATE="9" * 12), "its end is unreadable"),
    ],
    ids=lambda text: text[:25],
)
def test_a_faulty_entry_leaves_the_others_alone(faulty, problem):
    refused, kept = read(gocdb(faulty, entry("13")))
    assert problem in refused["error.message"]
    assert "Disks & fans" in refused["message"]
    assert kept["downtime.id"] == "13"


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (b"a\x0bb \xff", "a b \ufffd"),
        (b"<![CDATA[</results>]]><!-- </results> -->", "</results>"),
        (b"", f"Downtime 12 of {HOST}"),
    ],
)
def test_an_odd_description_does_not_cost_the_reply(description, message):
    assert read(gocdb(entry(DESCRIPTION="@")).encode().replace(b"@", description))[0]["message"] == message


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (gocdb(entry()).replace("<results>", '<!DOCTYPE results [<!ENTITY a "b">]>\n<results>'), "has a DTD"),
        (gocdb(entry()).replace("<results>", '<!DOCTYPE results SYSTEM "results.dtd">\n<results>'), "has a DTD"),
        (gocdb(entry(), "<a>" * MAX_NESTING + "</a>" * MAX_NESTING), f"limit of {MAX_NESTING}"),
        (gocdb(entry(DESCRIPTION="&unknown;")), "damaged"),
        (gocdb(entry(), entry("13"))[:-40], "cut short"),
    ],
    ids=["entity", "external", "deep", "undeclared", "cut"],
)
def test_a_refused_reply_is_kept_and_spares_the_next(text, problem):
    refused, kept = read(text + osg())
    assert problem in refused["error.message"]
    assert refused["message"] == text.rstrip()
    assert kept["downtime.registry"] == "osg"


@pytest.mark.parametrize(
    "text",
    [
        gocdb(tags(meta=tags(count=1, max_page_size=1)), entry()),
        gocdb(entry()).replace("<results", '<results page="1"'),
    ],
)
def test_a_paged_reply_warns_of_other_pages(text):
    kept, warning = read(text)
    assert kept["downtime.id"] == "12"
    assert "one page of several" in warning["error.message"]


@pytest.mark.parametrize("text", ["<results/>", PROLOG + "<results />\n", gocdb(), "<Downtimes/>\n<!-- none -->\n"])
def test_a_reply_with_no_downtimes_is_recognised(text):
    assert read(text) == []
    assert [marker["snapshot.rows"] for marker in markers(FORM, text)] == [0]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("downtimes.xml", "06-15T12:00:00.000"),
        ("osg-2026-03-10.xml", "03-10T14:59:59.999"),
        ("osg_20260310T1230Z.xml", "03-10T12:30:59.999"),
        ("2026-03-10_12-30-05.xml", "03-10T03:30:05.999"),
        ("osg.1773147600.xml", "03-10T13:00:00.999"),
        ("osg-2026-06-15.xml", "06-15T12:00:00.000"),
        ("osg-2026-02-31.xml", "06-15T12:00:00.000"),
    ],
)
def test_a_reply_is_as_old_as_its_file_and_no_newer_than_the_date_in_its_name(name, time):
    assert times(osg(), name=name, zone="Asia/Tokyo") == [time]


def test_appended_replies_are_timed_by_their_date_lines_and_never_go_back():
    text = f"2026-03-10T08:00:00Z\r\n{osg()}{osg()}\n2026-03-11T08:00:00Z\n{osg()}2026-03-01T08:00:00Z\n{osg()}"
    assert times(text) == ["03-10T08:00:00.000", "03-10T08:00:00.001", "03-11T08:00:00.000", "03-11T08:00:00.001"]
    assert_chunking_is_invisible(FORM, text)


@pytest.mark.parametrize(
    "text", [gocdb("<SITE NAME='EAST'/>"), "<html><results/></html>", "Prose.\n" * 20 + gocdb(entry())]
)
def test_other_xml_is_not_claimed(text):
    assert recognised(text) is None


def test_the_way_that_a_reply_was_saved_changes_nothing():
    text = gocdb(entry())
    assert read("$ curl -s $URL\r\n\r\n  " + text.replace("\n", " \r\n") + "$ ") == read(text)


def test_the_example_declares_an_outage_and_a_risk():
    found = read((Path(__file__).parents[2] / "examples" / "downtimes.xml").read_bytes())
    assert [(event["ce.host"], event["downtime.severity"], event["downtime.start"][11:16]) for event in found] == [
        ("ce01.north.example.org", "outage", "13:00"),
        ("arc1.south.example.org", "warning", "15:00"),
    ]


@given(damaged(gocdb(entry(), entry("13")) + osg()))
def test_damage_never_raises_and_does_not_depend_on_restarts(case):
    assert_chunking_is_invisible(FORM, *case)
