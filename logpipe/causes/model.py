"""The steps from a message to its cause.

A message without its values is a `Pattern`. Similar patterns form a `Cluster`. A `Cause` is a final cluster, after the
operators' names, merges and splits. An agent stores `Pattern` and `Cluster` under the names of their fields.
"""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from logpipe.parsers.base import Fields, present

ID_DIGITS = 12
"""The length of a cluster's id."""
ROUTINE = "user"
"""The category of holds that are no fault: spooling, or a person's own wish."""


@dataclass(eq=False, slots=True)
class Cause:
    """A final cluster with all of its signatures, as the commands show it."""

    id: str
    template: str
    category: str
    signatures: list[str]
    """The first is the one that the id goes with."""
    name: str | None = None
    merged: list[str] = field(default_factory=list)
    """The ids and names of the clusters that were merged into this one."""
    advice: str = ""
    """What an operator does about it."""

    @property
    def is_routine(self) -> bool:
        return self.category == ROUTINE

    def fields(self) -> Fields:
        return present(
            {
                "hold.cluster.id": self.id,
                "hold.cluster.name": self.name,
                "hold.cluster.template": self.template,
                "hold.category": self.category,
            }
        )


@dataclass(frozen=True, slots=True, order=True)
class Pattern:
    """A message without its wrappers and values."""

    signature: str
    template: str
    category: str
    shape: str
    """The template's words, each marked with how it may be merged: see `shapes`."""
    code: int = 0
    """The hold code that it came with, or 0 if none is known."""


@dataclass(frozen=True, slots=True)
class Cluster:
    """A group of patterns that differ only in values, described by one template and one category."""

    id: str
    template: str
    category: str


class Assignment(NamedTuple):
    """The pattern and the cluster that one message is given."""

    pattern: Pattern
    cluster: Cluster
    is_new: bool
    """The signature was not known before, so the pair belongs in the catalogue."""


def digest(text: str, digits: int) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=digits // 2).hexdigest()
