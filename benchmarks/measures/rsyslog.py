"""The peer: Debian's rsyslog, with imfile, mmnormalize and omelasticsearch. It sends fewer fields, and no ids."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from measures.harness import Bench, BenchmarkError, cpu_seconds, peak_mib

PROGRAM = shutil.which("rsyslogd") or shutil.which("/usr/sbin/rsyslogd")

_GIVE_UP_SECONDS = 600
_RULES = r"""version=2
prefix=%month:number%/%day:number%/%year:number% %time:time-24hr% [%pid:number%]
rule=evaluate: (%job:char-to:)%) doEvaluateState called: gmState %state:char-to:,%, %-:rest%
rule=job_found: Found job %job:word% --- inserting
rule=submit_failed: (%job:char-to:)%) condor_job_submit() failed: %error:rest%
rule=resource_still_up: resource %ce:word% is still up
"""
_FIELDS = {
    "message": "msg",
    "process.pid": "$!pid",
    "job.id": "$!job",
    "htcondor.gm_state": "$!state",
    "htcondor.error": "$!error",
    "ce.host": "$!ce",
    "event.action": "$!event.tags[0]",
}
_CONFIG = """
global(workDirectory="{folder}")
main_queue(queue.size="50000" queue.dequeueBatchSize="3000")
module(load="imfile")
module(load="mmnormalize")
module(load="omelasticsearch")
input(type="imfile" file="{log}" tag="gridmanager" maxSubmitAtOnce="4096")
template(name="document" type="list" option.jsonf="on") {{
    property(outname="@timestamp" name="$.time" format="jsonf")
    {properties}
}}
action(type="mmnormalize" rulebase="{folder}/rules")
set $.time = "20" & $!year & "-" & $!month & "-" & $!day & "T" & $!time & "Z";
action(
    type="omelasticsearch" server="{url.hostname}" serverport="{url.port}" esVersion.major="8" searchType=""
    searchIndex="{index}" template="document" bulkmode="on" maxbytes="5m" action.resumeRetryCount="-1"
    queue.type="FixedArray" queue.size="50000" queue.dequeueBatchSize="3000" queue.minDequeueBatchSize="3000"
    queue.minDequeueBatchSize.timeout="100" queue.workerThreads="{connections}"
    queue.workerThreadMinimumMessages="3000" queue.timeoutEnqueue="600000"
)
"""


def ship(bench: Bench, log: Path, lines: int, index: str, connections: int) -> tuple[float, float, float]:
    """The seconds until the index has every line, searchable, and rsyslog's CPU seconds and peak MiB."""
    assert PROGRAM
    properties = "\n".join(
        f'property(outname="{name}" name="{source}" format="jsonf" onEmpty="skip")' for name, source in _FIELDS.items()
    )
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        url = urlsplit(bench.url)
        config = Path(folder, "rsyslog.conf")
        config.write_text(
            _CONFIG.format(folder=folder, log=log, url=url, index=index, properties=properties, connections=connections)
        )
        Path(folder, "rules").write_text(_RULES)
        began = time.monotonic()
        with subprocess.Popen([PROGRAM, "-n", "-f", config, "-i", f"{folder}/pid"]) as process:
            try:
                while _indexed(bench, index) < lines:
                    if process.poll() is not None or time.monotonic() - began > _GIVE_UP_SECONDS:
                        raise BenchmarkError("rsyslog did not deliver every line")
                    time.sleep(0.1)
                bench.request("POST", f"/{index}/_refresh")
                return time.monotonic() - began, cpu_seconds(process.pid), peak_mib(process.pid)
            finally:
                process.kill()


def _indexed(bench: Bench, index: str) -> int:
    """Without a refresh, which would slow the server down."""
    totals = bench.request("GET", f"/{index}*/_stats/indexing")["_all"]["primaries"]
    return totals.get("indexing", {}).get("index_total", 0)
