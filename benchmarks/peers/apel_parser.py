"""Runs one of APEL's own parsers over a file's first lines, and prints how many records it gave.

python apel_parser.py CHECKOUT CLASS FILE LINES
"""

import importlib
import sys
from itertools import islice
from pathlib import Path


def main(checkout: str, name: str, path: str, lines: str) -> None:
    sys.path.insert(0, checkout)
    parser = getattr(importlib.import_module("apel.parsers"), name)("SITE", "batch.example.org", True)
    with Path(path).open() as file:
        print(sum(parser.parse(line) is not None for line in islice(file, int(lines))))


if __name__ == "__main__":
    main(*sys.argv[1:])
