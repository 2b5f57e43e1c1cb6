"""Writes a data directory that has secrets in every part. Run it with the Python of an installed logpipe 0.1.0.

    python -P tests/compatibility/make_secrets_fixture.py /tmp/logpipe tests/compatibility/secrets-1.tar.xz

The first argument is a scratch folder that must not exist. The same logs are in the store, the dead letters and the
spool, each under a host name of its own.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest.mock import patch

from logpipe.config.tables import Config, InputConfig, SpoolConfig
from logpipe.errors import StoreUnavailableError
from logpipe.pipeline.ingestion import ingest
from logpipe.stores.base import Outcome, Verdict
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.tail.inputs import resolve

SECRETS = runpy.run_path(Path(__file__).parents[1] / "support/secrets.py")
FIXTURE = runpy.run_path(Path(__file__).with_name("make_fixture.py"))


def read(folder, host, *commands):
    logs = folder / "logs" / host
    logs.mkdir(parents=True)
    SECRETS["write_logs"](logs)
    for path in logs.iterdir():
        os.utime(path, (FIXTURE["MTIME"],) * 2)
    inputs = [InputConfig(paths=(logs,), timezone="UTC"), *(InputConfig(command=each) for each in commands)]
    config = Config(data_dir=folder / "data", spool=SpoolConfig(give_up_after="2s"))
    ingest(config, [resolve(each, host) for each in inputs])


def logpipe(folder, command, *arguments):
    line = [sys.executable, "-P", "-m", "logpipe", command, "--data-dir", folder / "data", *arguments]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


def main(folder, archive):
    with patch("socket.gethostname", return_value=FIXTURE["HOST"]):
        read(folder, "stored", ("false", SECRETS["URL"]))
    logpipe(folder, "correlate")
    cause = logpipe(folder, "search", "job.id:2.0", "--csv", "--fields", "hold.cluster.id").split()[-1]
    logpipe(folder, "clusters", "name", cause, "Registry")
    refusal = Outcome(Verdict.REJECTED, f"failed to parse. Preview of field's value: '{SECRETS['SECRET']}'")
    with patch.object(EmbeddedStore, "write", lambda _, writes: [refusal] * len(writes)):
        read(folder, "rejected")
    with patch.object(EmbeddedStore, "write", side_effect=StoreUnavailableError("the store is down")):
        read(folder, "spooled")
    with tarfile.open(archive, "w:xz") as packed:
        for name in ("data", "logs"):
            packed.add(folder / name, name, filter=FIXTURE["anonymous"])
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
