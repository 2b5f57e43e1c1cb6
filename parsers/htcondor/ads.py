"""Reads the values of a job's ClassAd, and turns them into fields. `condor_q` tables share the last two functions."""

import math
import re
from itertools import pairwise

from ..base import Fields, present
from ..text import MAX_PIECES, storable
from ..times import checked, iso
from .ce import grid_fields, named_in
from .daemon_lines import JOB_ID

Value = str | int | float | bool
Values = dict[str, Value | None]

ATTRIBUTE = re.compile(r"[ \t]*+([A-Za-z_][\w.]*+)[ \t]++=[ \t]++(.*)", re.ASCII)
BARE_QUOTE = re.compile(r'(?<!\\)"')

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_REAL = re.compile(r"[+-]?[0-9]++(?:\.[0-9]*+)?(?:[eE][+-]?[0-9]++)?")
_BOOLEANS = {"true": True, "false": False}

_TEXTS = {
    "owner": "user.name",
    "accountinggroup": "htcondor.accounting_group",
    "dagnodename": "htcondor.dag_node",
    "lastholdreason": "htcondor.last_hold_reason",
    "removereason": "htcondor.reason",
    "x509userproxyvoname": "vo.name",
    "x509userproxyfirstfqan": "vo.fqan",
    "x509userproxysubject": "user.dn",
}
_LABELS = {"harvesterid": "htcondor.harvester_id", "harvesterworkerid": "htcondor.worker_id"}
_TIMES = {
    "qdate": "job.submit_time",
    "jobstartdate": "job.start_time",
    "completiondate": "job.end_time",
    "enteredcurrentstatus": "htcondor.status_time",
    "gridresourceunavailabletime": "htcondor.ce_down_time",
}
_INTEGERS = {
    "lastholdreasoncode": "htcondor.last_hold_code",
    "lastholdreasonsubcode": "htcondor.last_hold_subcode",
    "numjobstarts": "htcondor.starts",
}
TEXT_ATTRIBUTES = frozenset({*_TEXTS, "holdreason", "cmd", "arguments", "args", "remotehost", "lastremotehost"})
_OF_A_RUN = ("starterexitstatus", "badputcausedbydraining", "jobpid")
"""Only a worker node sets these, in its own copy of the job's ad."""
ATTRIBUTES = frozenset(
    {
        *TEXT_ATTRIBUTES,
        *_LABELS,
        *_TIMES,
        *_INTEGERS,
        *_OF_A_RUN,
        *("clusterid", "procid", "globaljobid", "servertime", "gridresource", "gridjobid"),
        *("jobstatus", "holdreasoncode", "holdreasonsubcode", "exitcode", "exitsignal", "exitbysignal"),
        *("remoteusercpu", "remotesyscpu", "remotewallclocktime", "requestcpus"),
        *("residentsetsize", "residentsetsize_raw", "memoryusage", "requestmemory"),
    }
)
"""The names that are read, in lower case."""

_STATUSES = {1: "pending", 2: "running", 3: "removed", 4: "completed", 5: "held", 6: "running", 7: "suspended"}
_GLOBAL_JOB_ID = re.compile(rf"([^#]{{0,500}})#({JOB_ID})?")


def is_open_string(text: str) -> bool:
    """A string starts here and does not end. A quote that ends the line closes it, even after a backslash."""
    return text.startswith('"') and not text.endswith('"', 1) and not BARE_QUOTE.search(text, 1)


def literal(text: str) -> Value | None:
    """None for `undefined` and for anything that would have to be evaluated. A string that was cut off is kept."""
    if text.startswith('"'):
        inside = text[1:].removesuffix('"')
        return None if BARE_QUOTE.search(inside) else inside.replace('\\"', '"')
    if _INTEGER.fullmatch(text):
        return int(text)
    if _REAL.fullmatch(text):
        return float(text)
    return _BOOLEANS.get(text.lower())


class Ad:
    """The attributes of one job, read as fields.

    A value of the wrong type counts as absent. One that no store could hold raises ValueError.
    """

    def __init__(self, values: Values) -> None:
        """`values` has those of `ATTRIBUTES` that the ad names, with None for any that is not a literal."""
        if not values:
            raise ValueError("it is not a job's ad: it has no attribute such as ClusterId, JobStatus or HoldReason")
        self._values = values

    def time(self, name: str) -> int | None:
        seconds = self._integer(name)
        try:
            return checked(seconds * 1000) if seconds and seconds > 0 else None
        except ValueError as error:
            raise ValueError(f"{name} is not in seconds since 1970: {error}") from error

    def is_finished(self) -> bool:
        return self._integer("jobstatus") in (3, 4)

    def is_of_a_run(self) -> bool:
        """A worker node's history calls every run completed, even if the job was then held or run again."""
        return self._integer("jobstatus") == 4 and any(name in self._values for name in _OF_A_RUN)

    def fields(self, kept: tuple[str, ...] = ()) -> Fields:
        """`kept` names further attributes to keep."""
        fields: Fields = {field: self._text(name) for name, field in _TEXTS.items()}
        fields |= {field: self._label(name) for name, field in _LABELS.items()}
        fields |= {field: iso(time_ms) for name, field in _TIMES.items() if (time_ms := self.time(name))}
        fields |= {field: self._integer(name) for name, field in _INTEGERS.items()}
        fields |= self._identity() | self._status() | self._command()
        fields |= self._usage(running=fields["job.status"] == "running")
        fields |= grid_fields(self._text("gridresource"), self._text("gridjobid"))
        if "ce.host" not in fields:
            fields |= named_in(fields.get("hold.reason") or "")
        if self.is_of_a_run():
            del fields["job.status"]
        values = ((name, self._values.get(name.lower())) for name in kept)
        fields["htcondor.attributes"] = [
            f"{name}={str(value).lower() if isinstance(value, bool) else value}"
            for name, value in values
            if value is not None
        ]
        return present(fields)

    def _identity(self) -> Fields:
        cluster, proc = self._integer("clusterid"), self._integer("procid")
        match = _GLOBAL_JOB_ID.match(self._text("globaljobid") or "")
        schedd, job = match.groups() if match else ("", None)
        if cluster is not None and proc is not None:
            job = f"{cluster}.{proc}"
        return {"job.id": job, **schedd_fields(schedd)}

    def _status(self) -> Fields:
        code, reason = self._integer("jobstatus"), self._text("holdreason")
        status = _STATUSES.get(code, "unknown") if code is not None else "held" if reason else None
        if status == "held":
            return {
                "job.status": status,
                "hold.reason": reason,
                "hold.code": self._integer("holdreasoncode"),
                "hold.subcode": self._integer("holdreasonsubcode"),
            }
        if status == "completed":
            exit_code = self._integer("exitcode")
            return {
                "job.status": "failed" if exit_code or self._values.get("exitbysignal") in (True, 1) else status,
                "job.exit_code": exit_code,
                "job.signal": self._integer("exitsignal"),
            }
        return {"job.status": status}

    def _usage(self, *, running: bool) -> Fields:
        cpu = [seconds for name in ("remoteusercpu", "remotesyscpu") if (seconds := self._number(name)) is not None]
        kibibytes = self._integer("residentsetsize_raw")
        if kibibytes is None:
            kibibytes = self._integer("residentsetsize")
        return {
            "job.cpu_seconds": sum(cpu) if cpu else None,
            "job.wall_seconds": None if running else self._number("remotewallclocktime"),  # omits the current run
            "job.cores": self._integer("requestcpus"),
            "job.memory_max_bytes": self._mebibytes("memoryusage") if kibibytes is None else storable(kibibytes * 1024),
            "job.memory_requested_bytes": self._mebibytes("requestmemory"),
            **worker_fields(self._text("remotehost") or self._text("lastremotehost") or ""),
        }

    def _mebibytes(self, name: str) -> int | None:
        number = self._number(name)
        return None if number is None or not 0 <= number < 2**43 else round(number * 2**20)

    def _command(self) -> Fields:
        executable = self._text("cmd") or ""
        arguments = self._text("arguments") or self._text("args") or ""
        return {
            "job.command": f"{executable} {arguments}".strip(),
            **pilot_fields(executable, arguments.split(None, MAX_PIECES)),
        }

    def _text(self, name: str) -> str | None:
        value = self._values.get(name)
        return value if isinstance(value, str) else None

    def _label(self, name: str) -> str | None:
        value = self._values.get(name)
        return str(value) if type(value) is int else self._text(name)

    def _number(self, name: str) -> float | None:
        value = self._values.get(name)
        if isinstance(value, str):  # tools that export ads may quote every value
            value = literal(value)
        if value is None or isinstance(value, str | bool):
            return None
        if not math.isfinite(value) or abs(value) >= 2**63:
            raise ValueError(f"the value of {name} is too large")
        return value

    def _integer(self, name: str) -> int | None:
        number = self._number(name)
        return None if number is None else int(number)


def schedd_fields(name: str) -> Fields:
    """A schedd is called after its host, or `name@host`."""
    return present({"job.submit_host": name.rpartition("@")[2], "htcondor.schedd": name if "@" in name else None})


def worker_fields(slot: str) -> Fields:
    """A slot is called `slot1@host`. For a grid job, `-run` prints its GridResource instead."""
    worker = slot.rpartition("@")[2]
    return {"job.exec_hosts": [worker]} if worker and " " not in worker and "??" not in worker else {}


def schedd_of(job: Fields) -> str | None:
    return job.get("htcondor.schedd") or job.get("job.submit_host")


def pilot_fields(executable: str, arguments: list[str]) -> Fields:
    """The PanDA site and queue among the arguments of a pilot wrapper."""
    name = executable.rpartition("/")[2]
    if not name.startswith("runpilot"):
        return {}
    options = {flag: value.strip("'\"") for flag, value in pairwise(arguments) if not value.startswith("-")}
    queue_flag = "-h" if name.startswith("runpilot3") else "-q"
    return present({"site.name": options.get("-s"), "job.queue": options.get(queue_flag)})


def summary(job: Fields) -> str:
    """One line such as `Job 12.0 of alice at ce.example.org: held: Out of memory`."""
    words = ["Job"]
    for lead, name in (("", "job.id"), ("of ", "user.name"), ("at ", "ce.host")):
        if name in job:
            words.append(lead + job[name])
    details = [job[name] for name in ("job.status", "hold.reason", "htcondor.reason") if name in job]
    if not details and "htcondor.last_hold_reason" in job:
        details = ["held earlier", job["htcondor.last_hold_reason"]]
    return ": ".join([" ".join(words), *details])
