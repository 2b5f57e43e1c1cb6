"""Writes a fixture of files that a release skipped or misread, with the data directory that it made of them.

    python -m tests.compatibility.make_skipped_fixture RELEASE/bin/logpipe /tmp/logpipe skipped-1.tar.xz

The second argument is a scratch folder that must not exist; its path ends up in the fixture.
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.compatibility.make_fixture import HOST, MTIME, anonymous
from tests.support.logs import BLAH, GRIDMANAGER, LONG_ADS, USERLOG, table, write
from tests.support.pastes import PACKINGS, PASTES

SKIPPED = {
    "indented.log": PASTES["indented"](USERLOG(0, 1)),
    "quoted.txt": PASTES["quoted"](table(2, 3, taken=10)),
    "journal.log": PASTES["journal"](GRIDMANAGER(4, 5)),
    f"{BLAH.name}.xz": PACKINGS[".xz"](BLAH(6, 7)),
    "bjobs.txt": b"JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME\n"
    b"8801    zoe     PEND  short      login1                  fit        Mar 10 09:00\n",
    "batch.txt": b"-- Schedd: ap1.example.org : <192.0.2.1:9618?... @ 03/10/26 09:00:00\n"
    b"OWNER BATCH_NAME    SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS\n"
    b"zoe   ID: 31       3/10 08:40      _      _      _      2      2 31.0-1\n\n"
    b"2 jobs; 0 completed, 0 removed, 0 idle, 0 running, 2 held, 0 suspended\n",
}
READ = {
    "wide-ads.txt": PACKINGS[".le"](LONG_ADS(8, 9, 10)),
    "wide.log": PACKINGS[".le"](USERLOG(11, 12, 13)),
    "fenced.log": PASTES["fenced"](USERLOG(14, 15)),
    "tabbed.txt": PASTES["tabbed"](table(16, 17, taken=20)),
    "spaced.txt": PASTES["indented"](table(18, 19, taken=30)),
    "plain.log.xz": USERLOG(20, 21),
}


def main(release, folder, archive):
    for name, data in (SKIPPED | READ).items():
        write(folder / "logs" / name, data, MTIME)
    flags = ["--data-dir", folder / "data", "--timezone", "UTC"]
    code = f"import runpy, socket; socket.gethostname = lambda: {HOST!r}; runpy.run_path({release!r}, None, '__main__')"
    subprocess.run([Path(release).with_name("python"), "-P", "-c", code, "ingest", *flags, folder / "logs"], check=True)
    with tarfile.open(archive, "w:xz") as packed:
        for name in ("data", "logs"):
            packed.add(folder / name, name, filter=anonymous)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
