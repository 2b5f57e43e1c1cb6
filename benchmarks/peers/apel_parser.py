"""Runs one of APEL's own parsers over a file, and prints how many records it gave. It makes no ids and no JSON.

python apel_parser.py CHECKOUT CLASS FILE
"""

import importlib
import sys
from pathlib import Path


def main(checkout: str, name: str, path: str) -> None:
    sys.path.insert(0, checkout)
    parser = getattr(importlib.import_module("apel.parsers"), name)("SITE", "batch.example.org", True)
    with Path(path).open() as file:
        print(sum(parser.parse(line) is not None for line in file))


if __name__ == "__main__":
    main(*sys.argv[1:])
