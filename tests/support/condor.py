"""A real HTCondor from `scripts/condor-pool`, with the means to send jobs to it and to break it."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.command import eventually

SCRIPT = Path(__file__).parents[2] / "scripts" / "condor-pool"
_PILOT = '#!/bin/sh\nsleep "$1"\nexit "$2"\n'


def soon(check):
    """As `eventually`, with the patience that HTCondor's own timers need."""
    return eventually(check, 240)


class Host:
    """A submit host or a CE. Its commands run as the user `pilot`, in `home`."""

    def __init__(self, pool, short_name):
        self.pool, self.short_name, self.name = pool, short_name, f"{short_name}.example.org"
        self.folder = pool / short_name
        self.home, self.logs = self.folder / "home", self.folder / "var" / "log" / "condor"

    def command(self, *words):
        """The command line that runs `words` on this host, also for a command input."""
        return [str(word) for word in (SCRIPT, "run", self.pool, self.short_name, *words)]

    def run(self, *words, given="", status=0):
        done = subprocess.run(self.command(*words), input=given, capture_output=True, encoding="utf-8", timeout=300)
        assert status is None or done.returncode == status, (words, done.returncode, done.stdout, done.stderr)
        return done.stdout

    def write(self, name, text, mode="644"):
        self.run("sh", "-c", 'cat >"$0" && chmod "$1" "$0"', name, mode, given=text)

    def save_settings(self, settings):
        """They replace those saved before, and count from the next start."""
        folder = self.folder / "etc" / "config.d"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "50-test").write_text(settings + "\n")

    def reconfigure(self, settings):
        self.save_settings(settings)
        self.run("condor_reconfig")

    def stop(self):
        self.run("condor_off", "-fast", "-master")
        soon(lambda: "EXITING WITH STATUS" in (self.logs / "MasterLog").read_text().splitlines()[-1])

    def start(self):
        self.run("condor_master")
        soon(lambda: self.run("condor_status", "-schedd", "-af", "Name", status=None))

    def get_token(self, ce, *flags, identity="pilot@example.org"):
        """Replace this host's token for `ce`. The CE refuses an identity outside example.org."""
        self.write(f"tokens.d/{ce.short_name}", ce.run("condor_token_create", "-identity", identity, *flags), "600")

    def submit(self, count=1, to=None, seconds=1, exit_code=0, flags=(), **commands):
        """Send pilots to the CE `to`, or else to this host's own pool, and return their ids."""
        if not (self.home / "pilot.sh").exists():
            self.write("pilot.sh", _PILOT, "755")
        job = {"executable": "pilot.sh", "arguments": f"{seconds} {exit_code}", "log": "pilots.log"}
        job |= {"should_transfer_files": "YES", "when_to_transfer_output": "ON_EXIT"}
        if to:
            job |= {
                "universe": "grid",
                "grid_resource": f"condor {to.name} {to.name}:{(to.folder / 'port').read_text().strip()}",
                "+remote_JobUniverse": 5,
                "+remote_Requirements": True,
                "+remote_ShouldTransferFiles": '"YES"',
                "+remote_WhenToTransferOutput": '"ON_EXIT"',
            }
        lines = "".join(f"{key} = {value}\n" for key, value in (job | commands).items())
        cluster = self.run("condor_submit", "-terse", *flags, given=f"{lines}queue {count}\n").partition(".")[0]
        return [f"{cluster}.{number}" for number in range(count)]

    def queue(self, *flags):
        """HTCondor's own word on the jobs in the queue: their ads, by id."""
        ads = json.loads(self.run("condor_q", "-json", *flags) or "[]")
        return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}


@contextmanager
def condor_pool(*names, **settings):
    """Yield a running `Host` for each name. A keyword gives more settings to the host of that name."""
    with tempfile.TemporaryDirectory(prefix="logpipe-condor-") as folder:  # pytest's folders are closed to `nobody`
        hosts = [Host(Path(folder), name) for name in names]
        for host in hosts:
            host.save_settings(settings.get(host.short_name, ""))
        try:
            subprocess.run([SCRIPT, "start", folder, *names], check=True)
            yield hosts
        finally:
            subprocess.run([SCRIPT, "stop", folder], check=True)
