"""Replaces people's names with a keyed hash, so that one person's jobs still go together."""

import hmac
import re
from functools import lru_cache

from logpipe.parsers.base import Fields
from logpipe.schema import FIELDS

PSEUDONYM_PATTERN = "u_[0-9a-f]{20}"
"""Matches what `Pseudonyms.of` returns."""

_FREE_TEXT = (
    *(name for name, field in FIELDS.items() if field.type == "text"),
    *("job.name", "log.file.path", "htcondor.accounting_group"),
)
_NAMES_IN_ANY_TEXT = (
    r"(?:/(?:DC|C|O|OU|L|ST)=[^/\n\"']{1,128}){1,8}(?:/(?:CN|UID|emailAddress)=[^/\n\"',;|)]{1,128}){1,8}",
    r"(?:(?<=by user )|(?<=/home/)|(?<=Owner = \"))[\w.@-]{1,64}",
)


class Pseudonyms:
    """Replaces the user's name and DN in an event's fields and text, using the site's secret key."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def of(self, name: str) -> str:
        return "u_" + hmac.digest(self._key, name.encode(), "sha256")[:10].hex()

    def apply(self, event: Fields) -> None:
        known = {field: event[field] for field in ("user.dn", "user.name") if field in event}
        names = _pattern(tuple(known.values()))
        for field in _FREE_TEXT:
            if field in event:
                event[field] = names.sub(lambda match: self.of(match[0]), event[field])
        if kept := event.get("htcondor.attributes"):
            event["htcondor.attributes"] = [names.sub(lambda match: self.of(match[0]), each) for each in kept]
        for field, name in known.items():
            event[field] = self.of(name)
        queue = event.get("yarn.queue.name")
        if queue and "user.name" in known:  # a queue for each user bears the user's name
            event["yarn.queue.name"] = names.sub(lambda match: self.of(match[0]), queue)


@lru_cache(maxsize=4096)
def _pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    exact = (rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])" for name in names)
    return re.compile("|".join((*exact, *_NAMES_IN_ANY_TEXT)))
