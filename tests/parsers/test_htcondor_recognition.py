from pathlib import Path

import pytest

from logpipe.parsers.htcondor import FORMATS as ALL_FORMATS
from logpipe.parsers.htcondor import daemons
from logpipe.parsers.htcondor.listings import AUTOFORMAT
from tests.support.parsing import events, recognised

FORMATS = [form for form in ALL_FORMATS if form not in daemons.FORMATS]
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/condor/*"))
STAMP = "03/10/26 09:10:00"
TITLE = "-- Schedd: ap.example.org : <192.0.2.1:9618>\n"
RELEASE = "013 (007.000.000) 03/10 09:10:00 Job was released.\n...\n"
FAILED = "2026-03-10 09:00:00\n\n-- Failed to fetch ads from: <192.0.2.1:9618> : ap\nSECMAN:2007:No answer.\n"
PROSE = "Some words about what follows.\n" * 20


@pytest.mark.parametrize(
    ("name", "data", "form"),
    [
        ("GridmanagerLog.jo", f"{STAMP} Now in new log file x\n", "gridmanager"),
        ("saved", f"{STAMP} [7] resource ce1.example.org is now up", "gridmanager"),
        ("saved", f"{STAMP} [7] GAHP[8] -> 'S'\n", "gridmanager"),
        ("saved", f"{STAMP} [7] (1.0) job probe failed: x\nClusterId = 1\n", "gridmanager"),
        ("job.log", RELEASE, "userlog"),
        ("job.log", "A = 1\n" * 30 + "...\n" + RELEASE, "userlog"),
        ("EventLog", '028 (1.0.0) 03/10 09:10:00 Job ad\nGridResource = "arc a"\n...\n', "userlog"),
        ("q", TITLE, "queue"),
        ("q", FAILED * 30 + TITLE, "queue"),
        ("q", " ID  OWNER  HELD_SINCE HOLD_REASON\n", "queue"),
        ("q", TITLE + "ClusterId = 1\nProcId = 0\n", "long"),
        ("q", 'holdreason = "x"\r\n', "long"),
        ("q", 'HoldReason = "over the\nqueue limit with\ncode=5"\n', "long"),
        ("q", "clusterid = 1\r\n", "long"),
        ("history", "JobStatus = 4\n", "history"),
        ("old", "JobStatus = 4\n*** Offset = 0 ClusterId = 1\n", "history"),
        ("q", '[{"ClusterId":1}]', "json"),
        ("q", FAILED * 30 + '[jo@ap ~]$ condor_q -json\n[\n{\n  "JobStatus": 1\n}\n]\n', "json"),
        ("q", "[\n]\n", "json"),
    ],
)
def test_a_file_of_one_record_is_recognised(name, data, form):
    assert recognised(data, name).name == f"htcondor.{form}"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("saved", f"{STAMP} (pid:7) ** condor_schedd (CONDOR_SCHEDD) STARTING UP\n{STAMP} (1.0) x failed: y\n"),
        ("saved", f"{STAMP} (1.0) (77): File transfer failed: y\n"),
        ("saved", f'{STAMP} [7] ERROR "x" at line 3 in file /src/condor_c-gahp/io_loop.cpp\n'),
        ("CGAHPWorkerLog.jo", f"{STAMP} [7] (1.0) update failed: y\n"),
        ("SchedLog", f"{STAMP} Failed to get identity of proxy /p: gone\n"),
        ("ShadowLog", f"{STAMP} ad:\nClusterId = 1\nProcId = 0\nJobStatus = 2\n"),
        ("GridmanagerLog.md", PROSE),
        ("notes", f"{PROSE}{STAMP} [7] Found job 1.0 --- inserting\n"),
        ("condor_config", "LOG = /var/log/condor\nMAX_JOBS_RUNNING = 10\n"),
        ("router.conf", 'JOB_ROUTER_ROUTE_lsf @=jrt\nGridResource = "batch lsf"\n@jrt\n'),
        ("job.sub", 'universe = grid\nGridResource = "arc a"\nqueue\n'),
        ("tool.py", "import os\nJobStatus = 5\n"),
        ("notes", PROSE + "ClusterId = 1\n" + RELEASE + TITLE + '{"JobStatus": 1}\n'),
        ("events.json", '{"EventTypeNumber": 12, "HoldReason": "x"}\n'),
        ("other.json", '[{"name": "JobStatus"}]'),
    ],
)
def test_other_files_are_left_alone(name, data):
    assert recognised(data, name) not in FORMATS


def test_the_examples_show_every_format_and_read_cleanly():
    forms = {path: recognised(path.read_bytes(), path.name) for path in EXAMPLES}
    assert set(forms.values()) == set(FORMATS) - {AUTOFORMAT}
    for path, form in forms.items():
        found = events(form, path.read_bytes(), name=path.name)
        assert {(event["event.dataset"], event["@timestamp"][:10]) for event in found} == {
            (*form.datasets, "2026-03-10")
        }
