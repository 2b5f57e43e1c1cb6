"""Measures the disk that an event takes, in the embedded store and on a search server after a force merge.

python benchmarks/disk.py [--es URL]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from generators import ads, batch, blah, gridmanager, lsf, userlog, yarn
from measures.harness import Bench, logpipe
from soaking.processes import ask

MIX = (
    ("GridmanagerLog.pilot", gridmanager.write, 0.40),
    ("EventLog", userlog.write, 0.30),
    ("history", ads.write, 0.05),
    ("blah-ce01", blah.write, 0.05),
    ("batch-ce01", batch.write, 0.05),
    ("lsb.acct", lsf.write, 0.05),
    ("statedump.log", yarn.write, 0.10),
)
"""A file, its writer, and its share of the events: a guess at a pool of grid pilots with some local batch systems."""


def ingest(folder: Path, *flags: str) -> int:
    """Return the number of events."""
    store = ("--data-dir", folder / "data", *flags)
    logpipe(
        "ingest", *store, "--timezone", "UTC", "--site", "NORTH", "--host", "submit1.north.example.org", folder / "logs"
    )
    return int(logpipe("search", *store, "--count").output)


def show(what: str, events: int, size: int) -> None:
    print(f"{what:<40}{events:>10,}{size / events:>16,.0f}", flush=True)


def measure_server(folder: Path, url: str) -> None:
    with Bench(folder, url, runs=1, scale=1).index_prefix() as prefix:
        events = ingest(folder, "--es", url, "--index-prefix", prefix)
        for step in ("_forcemerge?max_num_segments=1", "_flush", "_refresh"):
            ask(f"{url}/{prefix}-*/{step}", "POST")
        sizes, counts = Counter[str](), Counter[str]()
        for name, index in ask(f"{url}/{prefix}-*/_stats/docs,store")["indices"].items():
            dataset = name.split("-")[1]
            sizes[dataset] += index["primaries"]["store"]["size_in_bytes"]
            counts[dataset] += index["primaries"]["docs"]["count"]
        show("server, one copy", events, sizes.total())
        for dataset in sorted(name for name in sizes if not name.startswith("logpipe.")):
            show(f"  {dataset}", counts[dataset], sizes[dataset])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--es", metavar="URL", help="a server with no security, such as one of scripts/search-server")
    parser.add_argument("--events", type=int, default=200_000, metavar="N", help="default: %(default)s")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="logpipe-disk-") as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        for file, write, share in MIX:
            write(folder / "logs" / file, round(options.events * share))
        events = ingest(folder)
        print(f"{'':<40}{'events':>10}{'bytes for each':>16}")
        show("the log files", events, sum(path.stat().st_size for path in folder.glob("logs/*")))
        show("embedded store", events, sum(path.stat().st_size for path in folder.glob("data/logpipe.store.db*")))
        if options.es:
            measure_server(folder, options.es)


if __name__ == "__main__":
    main()
