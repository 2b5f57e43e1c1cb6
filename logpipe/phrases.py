"""How counts, lists, sizes, times and durations are worded, for the commands, the analyses and the report alike."""

import time
from collections.abc import Sequence
from itertools import pairwise

SYSTEMS = {"htcondor": "HTCondor", "yarn": "YARN", "slurm": "Slurm", "lsf": "LSF", "apel": "APEL"}

_UNITS = ((365 * 86_400, "y"), (86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def counted(amount: int, singular: str, plural: str | None = None) -> str:
    """Such as `1 job is`, or `2 jobs are`."""
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"


def listed(parts: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def first_few(findings: Sequence[object], named: int = 3) -> str:
    """Such as `a; b; c; and 4 more`."""
    rest = f"; and {len(findings) - named:,} more" if len(findings) > named else ""
    return "; ".join(map(str, findings[:named])) + rest


def shortened(text: str, length: int) -> str:
    """Cut out the middle of a longer text, since an error ends with its cause and a path with its file."""
    kept = (length - 3) // 2
    return text if len(text) <= length else f"{text[:kept]} … {text[-kept:]}"


def byte_size(size: int) -> str:
    """Such as `12 B` or `1.5 MiB`."""
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size:d} B"


def minute(time_ms: int) -> str:
    """Such as `2026-03-10 09:30`, in UTC."""
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(time_ms // 1000))


def period(start_ms: int, end_ms: int) -> str:
    """Such as `2026-03-10 09:30 to 11:05`. Neither the date nor the minute is given twice."""
    first, last = minute(start_ms), minute(end_ms)
    return first if first == last else f"{first} to {last.removeprefix(first[:11])}"


def spoken(duration_ms: int) -> str:
    """A duration in its two largest units, such as `2 h 5 min`. From a minute on, seconds are left out."""
    seconds = max(duration_ms, 0) // 1000
    for (size, unit), (next_size, next_unit) in pairwise(_UNITS):
        if seconds >= size:
            rest = seconds % size // next_size if next_unit != "s" else 0
            return f"{seconds // size} {unit}" + (f" {rest} {next_unit}" if rest else "")
    return f"{seconds} s"


def in_one_unit(seconds: int) -> str:
    """A duration of at least a second in one unit of up to days, such as `1.5 h`."""
    size, unit = next((size, unit) for size, unit in _UNITS[1:] if seconds >= size)
    return f"{round(seconds / size, 1):g} {unit}"
