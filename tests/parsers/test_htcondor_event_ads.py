"""Job event logs in JSON and XML."""

import json

import pytest
from hypothesis import given

from logpipe.parsers.htcondor.userlog import FORMAT
from tests.support.event_ads import as_json, as_xml, event_ad, header_ad
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, recognised, records

RESOURCE = "condor ce1.example.org ce1.example.org:9619"
ADDRESS = "<192.0.2.1:9618?alias=ap.example.org&noUDP>"
REASON = 'No "caf\u00e9" <here> & there, in C:\\new'
USAGE = "Usr 2 01:01:01, Sys 0 00:00:09"

PAIRS = [
    (event_ad(0, SubmitHost=ADDRESS), f"Job submitted from host: {ADDRESS}"),
    (event_ad(27, GridResource=RESOURCE), f"Job submitted to grid resource\n    GridResource: {RESOURCE}"),
    (event_ad(26, GridResource=RESOURCE), f"Detected Down Grid Resource\n    GridResource: {RESOURCE}"),
    (event_ad(25, GridResource=RESOURCE), f"Grid Resource Back Up\n    GridResource: {RESOURCE}"),
    (event_ad(1, ExecuteHost=ADDRESS, ExecuteProps={"Cpus": 1}), f"Job executing on host: {ADDRESS}"),
    (
        event_ad(12, HoldReason=f"{REASON}\nor below", HoldReasonCode=13, HoldReasonSubCode=2),
        f"Job was held.\n\t{REASON}\nor below\n\tCode 13 Subcode 2",
    ),
    (event_ad(12, HoldReasonCode=1, Other="x"), "Job was held.\n\tReason unspecified\n\tCode 1 Subcode 0"),
    (
        event_ad(28, 8, HoldReason="again", GridResource=RESOURCE),
        f'Job ad information event triggered.\nHoldReason = "again"\nGridResource = "{RESOURCE}"',
    ),
    (event_ad(13, Reason="by jo"), "Job was released.\n\tby jo"),
    (
        event_ad(5, TerminatedNormally=True, ReturnValue=3, TotalRemoteUsage=USAGE, SentBytes=1.5),
        f"Job terminated.\n\t(1) Normal termination (return value 3)\n\t\t{USAGE}  -  Total Remote Usage",
    ),
    (
        event_ad(5, ToE={"ReturnValue": 0}, TerminatedNormally=False, TerminatedBySignal=9),
        "Job terminated.\n\t(0) Abnormal termination (signal 9)",
    ),
    (event_ad(9, Other="x"), "Job was aborted."),
    (event_ad(77), "Something new"),
]
ADS = [ad for ad, _ in PAIRS]
TEXTS = [f"{ad['EventTypeNumber']:03} ({ad['Cluster']}.12.0) 2026-03-10 09:10:00 {text}\n...\n" for ad, text in PAIRS]
HOLD = event_ad(12, HoldReason="No luck", HoldReasonCode=3)


def on_one_line(ad):
    return json.dumps(ad) + "\n"


def with_crlf(ad):
    return as_xml(ad).replace("\n", "\r\n") + "\r\n"


in_each_form = pytest.mark.parametrize("write", [as_json, as_xml, on_one_line, with_crlf])
as_htcondor_writes = pytest.mark.parametrize("write", [as_json, as_xml])


def fields(data, **options):
    return [event | {"message": None} for event in events(FORMAT, data, **options)]


def actions(data):
    return [event.get("event.action", "unparsed") for event in events(FORMAT, data)]


@in_each_form
def test_the_fields_are_those_of_the_text_form(write):
    log = "".join(map(write, ADS))
    assert recognised(log) is FORMAT
    assert fields(log, zone="Europe/Zurich") == fields("".join(TEXTS), zone="Europe/Zurich")


@as_htcondor_writes
def test_a_stamp_in_utc_keeps_its_zone_and_milliseconds(write):
    (event,) = events(FORMAT, write(event_ad(9, time="2026-03-10T09:10:00.250Z")), zone="Asia/Tokyo")
    assert event["@timestamp"] == "2026-03-10T09:10:00.250Z"


def test_attributes_that_the_wording_lacks_stay_in_the_message():
    (event,) = events(FORMAT, as_xml(event_ad(4, Reason="Drained", Checkpointed=False)))
    assert event["message"] == "Job was evicted.\nDrained\nCheckpointed = false"


def test_one_log_may_change_its_form():
    mixed = "".join((text, as_json(ad), as_xml(ad))[n % 3] for n, (ad, text) in enumerate(zip(ADS, TEXTS, strict=True)))
    assert fields(mixed) == fields("".join(TEXTS))


def test_json_in_the_reason_of_a_text_record_starts_no_record():
    data = '012 (7.0.0) 03/10 09:10:00 Job was held.\n\tThe CE said:\n{\n"a": 1\n}\n\tCode 0 Subcode 0\n...\n'
    assert [event["hold.reason"] for event in events(FORMAT, data)] == ['The CE said: { "a": 1 }']


def test_the_prologue_of_xml_is_no_record():
    data = f'<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n{as_xml(HOLD)}</classads>\n'
    assert recognised(data) is FORMAT
    assert actions(data) == ["hold"]


@as_htcondor_writes
@pytest.mark.parametrize("cut", [9, 30, 60])
def test_a_torn_record_is_kept_as_text_and_costs_no_other(write, cut):
    whole = write(HOLD)
    data = whole + whole[:cut] + whole + whole[:cut]
    assert actions(data) == ["hold", "unparsed", "hold", "unparsed"]
    assert events(FORMAT, data)[1]["message"] == whole[:cut].rstrip()
    assert_chunking_is_invisible(FORMAT, data)


@as_htcondor_writes
def test_an_excerpt_may_start_inside_a_record(write):
    data = write(HOLD | {f"A{number}": number for number in range(30)})[25:] + write(HOLD)
    assert recognised(data) is FORMAT
    assert actions(data) == ["unparsed", "hold"]


@as_htcondor_writes
@pytest.mark.parametrize("change", [{"EventTime": "soon"}, {"EventTypeNumber": "x"}, {"Cluster": "a"}])
def test_an_ad_that_is_no_event_is_kept_as_text(write, change):
    assert actions(write(HOLD | change)) == ["unparsed"]


@as_htcondor_writes
def test_the_header_is_the_same_record_after_rotation_has_rewritten_it(write):
    before = (write(header_ad(1773133800, "ap.1.2", 0, "2026-03-10T09:10:00.100")) + write(HOLD)).encode()
    after = (write(header_ad(1773139999, "", 6135, "2026-03-10T10:53:19.999")) + write(HOLD)).encode()
    assert records(FORMAT, before) == records(FORMAT, after)
    assert FORMAT.steady_head(before) == FORMAT.steady_head(after)
    assert FORMAT.steady_head(before).endswith(write(HOLD).encode())


LOG = TEXTS[0] + as_json(ADS[4]) + as_xml(ADS[4]) + on_one_line(HOLD) + as_xml(ADS[5]) + as_json(ADS[5])


def test_chunking_is_invisible():
    assert_chunking_is_invisible(FORMAT, LOG)


@given(damaged(LOG))
def test_damage_raises_nothing_and_does_not_depend_on_the_cuts(case):
    assert_chunking_is_invisible(FORMAT, *case)
