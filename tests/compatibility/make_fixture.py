"""Writes this release's data directory as a fixture. Run it once for each new stored format, and keep the old ones.

    python tests/compatibility/make_fixture.py /srv/logpipe tests/compatibility/format-2.tar.xz

The first argument is a scratch folder that must not exist; its path ends up in the fixture. The fixture holds `data`,
with a store of packed and loose events, checkpoints in the middle of every example format, a spool and a dead letter,
and `logs`, as they have grown since.
"""

import os
import shutil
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

EXAMPLES = Path(__file__).parents[2] / "examples"
HOST = "agent.example.org"
MTIME = 1773187200


def write_logs(logs, size):
    for example in EXAMPLES.glob("*/*/**/*"):
        if example.is_file():
            path = logs / "-".join(example.relative_to(EXAMPLES).parts)
            with path.open("ab") as file:
                file.write(example.read_bytes()[file.tell() : size])
            os.utime(path, (MTIME, MTIME))


def read(folder, name, text=None):
    if text:
        (folder / name).write_text(f"03/10/26 09:00:00 [7] {text}\n")
    config = Config(data_dir=folder / "data", spool=SpoolConfig(give_up_after="2s"))
    ingest(config, [resolve(InputConfig(paths=(folder / name,), timezone="UTC"), HOST)])


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(folder, archive):
    (folder / "logs").mkdir(parents=True)
    write_logs(folder / "logs", 1500)
    with patch("socket.gethostname", return_value=HOST):
        read(folder, "logs")
    with patch("logpipe.stores.embedded.partition.MOST_LOOSE", 1):
        EmbeddedStore(folder / "data/logpipe.store.db").setup()
    write_logs(folder / "logs", 2000)
    read(folder, "logs")
    with patch.object(EmbeddedStore, "write", lambda _, writes: [Outcome(Verdict.REJECTED, "refused")] * len(writes)):
        read(folder, "GridmanagerLog.rejected", "only in the dead letters")
    write_logs(folder / "logs", 4000)
    with patch.object(EmbeddedStore, "write", side_effect=StoreUnavailableError("the store is down")):
        read(folder, "logs")
        read(folder, "GridmanagerLog.spooled", "only in the spool")
    write_logs(folder / "logs", 6000)
    with tarfile.open(archive, "w:xz") as packed:
        for name in ("data", "logs"):
            packed.add(folder / name, name, filter=anonymous)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
