"""Times `logpipe accounting` on a month of jobs in the embedded store, and checks what it reports.

    python benchmarks/accounting.py [--jobs 200000 2000000] [--keep DIR]

The store is filled by `logpipe ingest` from hourly HTCondor-CE files, which takes far longer than the check.
With `--keep` it is used again.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

START = 1_772_323_200
"""2026-03-01 00:00 UTC."""
HOURS = 31 * 24
CES = [f"ce0{number}.bench.example.org" for number in (1, 2, 3)]
VOS = ("atlas", "cms", "lhcb", "alice")
FACTORS = (1.0, 0.92, 1.062, 1.127058823529412)
FAULTS = {0: "batch_without_blah", 1: "blah_without_batch", 2: "blah_missing_field", 3: "scaling_undefined"}
"""By the job's number modulo 100, so that 4% of the jobs are lost."""


def lines_of(number: int, end: int, ce: str, chance: random.Random) -> tuple[str, str]:
    fault = FAULTS.get(number % 100)
    wall, cores, vo = chance.randrange(60, 40_000), chance.choice((1, 1, 8)), chance.choice(VOS)
    job = f"{ce}#{1_000_000 + number}.0#{end - wall - 300}"
    dn = f'"userDN=/DC=org/DC=example/OU=Robots/CN=Pilot {chance.randrange(50)}" ' * (fault != "blah_missing_field")
    blah = (
        f'"timestamp={time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(end))}" {dn}'
        f'"userFQAN=/{vo}/Role=pilot/Capability=NULL" "ceID={ce}:9619/{ce}-condor" "jobID={number}.0_{ce}" '
        f'"lrmsID={job}" "localUser={vo}01"\n'
    )
    factor = "undefined" if fault == "scaling_undefined" else chance.choice(FACTORS)
    cpu = f"{wall * cores * 4 // 5}|{wall // 50}"
    batch = f"{job}|{vo}01|{wall}|{cpu}|{end - wall}|{end}|1500000|2500000|{cores}|{factor}|\n"
    return blah * (fault != "batch_without_blah"), batch * (fault != "blah_without_batch")


def write_month(folder: Path, jobs: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    chance = random.Random(1)
    files = HOURS * len(CES)
    for index in range(files):
        hour, ce = START + index // len(CES) * 3600, CES[index % len(CES)]
        numbers = range(jobs * index // files, jobs * (index + 1) // files)
        pairs = [lines_of(number, hour + chance.randrange(3600), ce, chance) for number in numbers]
        name = f"{time.strftime('%Y%m%d-%H04', time.gmtime(hour + 3600))}-{ce.partition('.')[0]}"
        (folder / f"blah-{name}").write_text("".join(blah for blah, _ in pairs))
        (folder / f"batch-{name}").write_text("".join(batch for _, batch in pairs))


def logpipe(output: Path, *arguments: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MiB."""
    began = time.monotonic()
    with output.open("wb") as file:
        process = subprocess.Popen([sys.executable, "-m", "logpipe", *map(str, arguments)], stdout=file)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"logpipe {arguments[0]} failed")
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(folder: Path, jobs: int) -> None:
    data, client_cfg, result = folder / "data", folder / "client.cfg", folder / "result.json"
    parser_cfg = folder / "parser.cfg"
    if not client_cfg.exists():
        write_month(folder / "apel", jobs)
        logpipe(folder / "ingest.txt", "ingest", folder / "apel", "--data-dir", data)
        specs = (f"manual_spec{n} = {ce}:9619/{ce}-condor,HEPscore23,1{n}.25\n" for n, ce in enumerate(CES, 1))
        examples = Path(__file__).parents[1] / "examples/apel-config"
        parser_cfg.write_text((examples / "parser.cfg").read_text().replace("../north/apel", "apel"))
        client_cfg.write_text(re.sub("manual_spec1.*", "".join(specs), (examples / "client.cfg").read_text()))
    flags = ("--data-dir", data, "--client-cfg", client_cfg, "--parser-cfg", parser_cfg, "--month", "2026-03", "--json")
    wall, cpu, memory = logpipe(result, "accounting", *flags)
    print(
        f"{jobs:,} jobs: {wall:.1f} s wall, {cpu:.1f} s CPU ({cpu / jobs * 1e6:.1f} µs a job), {memory:.0f} MiB, "
        f"load {os.getloadavg()[0]:.1f}",
        flush=True,
    )
    subprocess.run([sys.executable, __file__, "--verify", result, "--jobs", str(jobs)], check=True)


def verify(result: Path, jobs: int) -> None:
    """In a process of its own: a child's peak memory starts from its parent's."""
    report = json.loads(result.read_bytes())
    planted = Counter(filter(None, (FAULTS.get(number % 100) for number in range(jobs))))
    found = {name: len(report["findings"].get(name, ())) for name in planted}
    published = sum(summary["jobs"] for summary in report["summaries"])
    if found != planted or published != jobs - planted.total():
        sys.exit(f"wrong: {published:,} published, and {found} for {planted}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--keep", type=Path, help="where to keep the files and stores")
    parser.add_argument("--verify", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.verify:
        verify(arguments.verify, arguments.jobs[0])
        return
    with tempfile.TemporaryDirectory() as folder:
        for jobs in arguments.jobs:
            measure((arguments.keep or Path(folder)) / str(jobs), jobs)


if __name__ == "__main__":
    main()
