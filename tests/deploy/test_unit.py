"""The systemd units, against what the real programs ask of the kernel."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from typer.main import get_command

from logpipe.cli.main import app
from tests.support.command import COMMAND, environment
from tests.support.registry import Registry, write_inputs

UNIT = Path(__file__).parents[2] / "deploy/logpipe.service"
OTHERS = sorted(UNIT.parent.glob("logpipe-*.service"))


def program(name):
    if not (path := shutil.which(name)):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{name} is not on PATH; .ci/run shows how to get it")
    return path


def values_of(key, unit=UNIT):
    return re.findall(rf"^{key}=(.*)$", unit.read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def allowed_calls():
    listing = subprocess.run([program("systemd-analyze"), "syscall-filter"], capture_output=True, text=True).stdout
    groups = {}
    for name, members in re.findall(r"^(@\S+)\n((?: .*\n)+)", listing, re.MULTILINE):
        groups[name] = re.findall(r"^ +([@\w-]+)$", members, re.MULTILINE)

    def calls(names):
        return set().union(*(calls(groups[name]) if name[0] == "@" else {name} for name in names))

    allowed = set()
    for value in values_of("SystemCallFilter"):
        named = calls(value.lstrip("~").split())
        allowed = allowed - named if value[0] == "~" else allowed | named
    return allowed


def traced(command, variables, folder):
    line = [program("strace"), "--follow-forks", "--output", folder / "trace", *command]
    subprocess.run(line, env=variables, capture_output=True, timeout=300)
    return (folder / "trace").read_text(errors="replace")


def refused(trace, allowed_calls):
    families = set(re.findall(r" socket\((AF_\w+)", trace)) - set(*map(str.split, values_of("RestrictAddressFamilies")))
    calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE)) - allowed_calls
    return {*families, *calls, *re.findall(r"PROT_WRITE\|PROT_EXEC", trace)}


def test_systemd_accepts_them(tmp_path):
    for unit in (UNIT, *OTHERS):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/logpipe/bin/logpipe", sys.executable))
    line = [program("systemd-analyze"), "verify", *tmp_path.iterdir()]
    verdict = subprocess.run(line, capture_output=True, text=True)
    assert (verdict.returncode, "logpipe" in verdict.stderr) == (0, False), verdict.stderr


@pytest.mark.parametrize("unit", OTHERS, ids=lambda unit: unit.stem)
def test_the_other_units_run_a_command_that_exists_under_the_agents_restrictions(unit):
    _, name, *flags = values_of("ExecStart", unit)[0].split()
    assert get_command(app).commands[name].make_context(name, flags).args == []
    keys = re.findall(r"^(User|Capability\w+|Protect\w+|Restrict\w+|SystemCall\w+)=", UNIT.read_text(), re.MULTILINE)
    assert [values_of(key, unit) for key in keys] == list(map(values_of, keys))


def test_it_lets_condor_q_reach_a_schedd(allowed_calls, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute_schedd, tempfile.NamedTemporaryFile("w") as address:
        port = mute_schedd.getsockname()[1]
        print(f"<127.0.0.1:{port}>", file=address, flush=True)
        Path(address.name).chmod(0o644)
        settings = {"SCHEDD_ADDRESS_FILE": address.name, "NETWORK_INTERFACE": "127.0.0.1", "NO_DNS": "true"}
        settings |= {"DEFAULT_DOMAIN_NAME": "test", "Q_QUERY_TIMEOUT": "1"}
        variables = {"CONDOR_CONFIG": "ONLY_ENV", **{f"_CONDOR_{key}": value for key, value in settings.items()}}
        unprivileged = ["--user=nobody"] if os.geteuid() == 0 else []
        trace = traced([*unprivileged, program("condor_q"), "-allusers", "-json"], variables, tmp_path)
    assert f"htons({port})" in trace
    assert refused(trace, allowed_calls) == set()


def test_it_shares_a_writable_tmp_with_the_schedd():
    """FS authentication: the schedd names a folder in /tmp, and looks at who has made it."""
    assert values_of("PrivateTmp") == values_of("DynamicUser") == values_of("PrivateUsers") == []
    assert "/tmp" in " ".join(values_of("ReadWritePaths")).split()


def test_it_lets_logpipe_run_commands_and_fetch_urls(allowed_calls, tmp_path, logpipe):
    with Registry() as registry:
        inputs = {"url": registry.url}, {"command": ["printf", "JOBID|ST\n1|R\n"]}
        flags = (*write_inputs(tmp_path / "logpipe.toml", *inputs), "--data-dir", logpipe.data_dir)
        trace = traced([*COMMAND, "ingest", *flags], environment(), tmp_path)
    assert logpipe.count() == logpipe.count("event.dataset:downtime.declared") == 1
    assert refused(trace, allowed_calls) <= {"fchown"}  # SQLite calls it only as root
