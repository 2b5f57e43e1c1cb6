"""What surrounds Slurm's output when it is saved from a terminal or by cron."""

import re
from collections.abc import Iterator
from datetime import UTC
from itertools import islice

from ..base import Sample
from ..listing import NEAR_THE_TOP, date_line, sampled_lines
from ..text import is_prompt

BANNER = re.compile(r" *+CLUSTER: (\S{1,255})$")
FAILURE = re.compile(
    r" *+(?:(?:squeue|sshare|sacct): (?:error|fatal)\b|slurm_\w++(?: error)?: |Couldn't get shares|Invalid \w++.*: )"
    r"|.{0,80}\b(?:squeue|sshare|sacct)'?: (?:command not found|not found|No such file|(?:unrecognized|invalid) option)"
)
"""The command had no answer, which is not the same as an empty queue."""

# What `squeue -v` prints about its options, and the commands' lesser messages.
_CHATTER = re.compile(r"\w++ *+= |\w++ *+=$|last_update_time=|-++$|(?:squeue|sshare|sacct): ")
NOISE = "|".join((BANNER.pattern, FAILURE.pattern, _CHATTER.pattern))


def is_noise(line: str) -> bool:
    return not line.strip() or is_prompt(line) or _CHATTER.match(line) is not None


def first_lines(sample: Sample) -> Iterator[str]:
    """The first sampled lines, less noise, dates and failed runs, of which a cron job may write any number."""
    content = (
        line
        for line in sampled_lines(sample)
        if not (is_noise(line) or BANNER.match(line) or FAILURE.match(line) or date_line(line, UTC))
    )
    return islice(content, NEAR_THE_TOP)
