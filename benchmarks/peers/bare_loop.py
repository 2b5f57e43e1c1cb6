"""The least that a parser of GridmanagerLog could do: one pattern, an id and JSON for each line of a file."""

import re
import sys
from hashlib import blake2b
from pathlib import Path

import orjson

LINE = re.compile(r"(?P<time>\S+ \S+) \[(?P<pid>\d+)\] (?:\((?P<job>[\d.]+)\) )?(?P<message>.*)")


def main(path: str) -> None:
    with Path(path).open() as file:
        for number, line in enumerate(file):
            if match := LINE.match(line):
                event = match.groupdict()
                event["id"] = blake2b(f"{path} {number} {line}".encode(), digest_size=12).hexdigest()
                sys.stdout.buffer.write(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    main(*sys.argv[1:])
