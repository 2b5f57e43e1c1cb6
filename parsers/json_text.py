"""Finds where a JSON value ends without parsing it, so that a long document can be read piece by piece."""

import re
import sys

MAX_NESTING = 64
"""Lists and objects within one job, itself included. HTCondor and Slurm need fewer than ten."""

# A string ends with its line at the latest, so that one lost quote does not turn the rest of the file inside out.
_UP_TO_BRACKETS = re.compile(rb'(?>[^"{}\[\]]++|"(?>[^"\\\n]++|\\.?)*+"?)*+(?:([{\[]++)|([}\]]++))')


def scan(data: bytes, start: int, limit: int = sys.maxsize) -> tuple[int | None, int]:
    """The end of the object or list at `start`, or None if it is beyond `data` or `limit`, and how deeply it nests."""
    position, depth, deepest = start + 1, 1, 1
    while match := _UP_TO_BRACKETS.match(data, position, limit):
        position = match.end()
        if match[2]:
            depth -= len(match[2])
            if depth <= 0:
                return position + depth, deepest
        elif data[match.start(1) - 1] == ord("\n") and not match[0][: -len(match[1])].rstrip().endswith(b":"):
            return match.start(1), deepest  # nested values are indented, so this object was cut off by the next
        else:
            depth += len(match[1])
            deepest = max(deepest, depth)
    return None, deepest
