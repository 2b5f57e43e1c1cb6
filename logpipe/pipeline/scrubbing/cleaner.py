"""Gives a stored document as it would be had its secrets been removed when it was read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from logpipe.causes.model import Pattern
from logpipe.causes.rules import Rules
from logpipe.enrich.redaction import redact, redact_events
from logpipe.enrich.secrets.values import REDACTED, looks_random
from logpipe.parsers.base import Fields, State
from logpipe.schema import CLUSTER

_CACHED_TEMPLATES = 2048
_CLUSTER_IDS = ("hold.cluster.id", "catalogue.base_id")
_WORD = re.compile(r"<[a-z]+>|(\w+)")

# Version 0.1.0 ended some quoted values too early, and took the backslash of a continued line for the value.
_REST_OF_VALUE = re.compile(
    r"""\[REDACTED] (?: (?:\w[^"'\n]{0,256}+(?:""?|''?) | (?:\\'|"'")?'\w[^'\n]{0,256}+') (?![\w"'])
    | \w[\w+/=-]*+ )""",
    re.VERBOSE,
)
_VALUE_ON_NEXT_LINE = re.compile(r"""(\s-[\w-]{1,64}+ )\[REDACTED]([\n;][ \t]*+)(?=([^\s;=\[-][^\s;=]{0,256}+)(?!=))""")


class Cleaner:
    """Redacts stored documents, and the templates of their causes.

    A template has lost the signs of a secret but may keep its words, so it is made anew from an event. Signatures and
    cluster ids stay as they are, and with them the names and merges that operators gave.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._patterns: dict[str, Pattern] = {}
        """By signature, where an event of it had a secret."""
        self._dropped: dict[str, dict[str, str]] = defaultdict(dict)
        """By cluster id: the words that went from a member's template, each with the new template."""
        self._of_template = lru_cache(_CACHED_TEMPLATES)(self._redacted_template)

    def study(self, documents: Iterable[Fields]) -> None:
        """Learn the new templates.

        Call this first, with all documents that have a signature, even if they are clean.
        """
        entries = []
        for document in documents:
            reason = document.get("hold.reason") or document.get("htcondor.error")
            if document.get("event.dataset") == CLUSTER:
                entries.append(document)
            elif reason and "hold.signature" in document and REDACTED in (clean := redact(_mended(reason))):
                pattern = self._rules.pattern(clean)
                signature = document["hold.signature"]
                self._patterns[signature] = min(pattern, self._patterns.get(signature, pattern))
                self._note_dropped(document, self._rules.pattern(reason).template, pattern.template)
        for entry in entries:
            if new := self._new_pattern(entry):
                self._note_dropped(entry, entry.get("catalogue.template", ""), new.template)

    def clean(self, document: Fields, state: State) -> Fields:
        """`state` is as for `redact_events`."""
        clean = {name: _mended(value) if isinstance(value, str) else value for name, value in document.items()}
        redact_events([clean], state)
        clean |= {name: document[name] for name in ("event.id", "catalogue.shape") if name in document}
        if "hold.cluster.template" in document:
            clean["hold.cluster.template"] = self._cluster_template(document)
            if document.get("hold.cluster.title") == document["hold.cluster.template"]:
                clean["hold.cluster.title"] = clean["hold.cluster.template"]
        if "catalogue.template" in document:
            pattern = self._new_pattern(document)
            clean["message"] = clean["catalogue.template"] = pattern.template if pattern else document["message"]
            clean |= {"catalogue.shape": pattern.shape} if pattern else {}
        return clean

    def _new_pattern(self, entry: Fields) -> Pattern | None:
        template = entry.get("catalogue.template", "")
        pattern = self._patterns.get(entry["hold.signature"]) or self._of_template(template)
        return pattern if pattern and pattern.template != template else None

    def _redacted_template(self, template: str) -> Pattern | None:
        """For a template whose events have gone."""
        clean = redact(template)
        return self._rules.pattern(clean) if _words(template) - _words(clean) else None

    def _cluster_template(self, document: Fields) -> str:
        template: str = document["hold.cluster.template"]
        dropped = self._dropped.get(document.get("hold.cluster.id", ""), {})
        if word := next((word for word in sorted(_words(template)) if word in dropped), None):
            return dropped[word]
        return pattern.template if (pattern := self._of_template(template)) else template

    def _note_dropped(self, document: Fields, old: str, new: str) -> None:
        ids = [*filter(None, map(document.get, _CLUSTER_IDS)), *document.get("catalogue.former_ids", ())]
        for id_ in ids:
            self._dropped[id_] |= dict.fromkeys(_words(old) - _words(new), new)


def _words(template: str) -> set[str]:
    return set(_WORD.findall(template)) - {""}


def _mended(text: str) -> str:
    """Prepare a text so that a redaction finds what an earlier release left of a secret."""
    if REDACTED not in text:
        return text
    return _VALUE_ON_NEXT_LINE.sub(_with_backslash, _REST_OF_VALUE.sub(REDACTED, text))


def _with_backslash(match: re.Match[str]) -> str:
    """The line was continued if the indent of the next one says so, or the looks of its first word."""
    option, line_break, word = match.groups()
    above, _, line = match.string[max(match.start() - 1000, 0) : match.end(1)].rpartition("\n")
    indent, next_indent = len(line) - len(line.lstrip()), len(line_break) - 1
    is_indented = line_break[0] == "\n" and (next_indent > indent or (next_indent == indent > 0 and above[-1:] == "\\"))
    return f"{option}\\{line_break}" if is_indented or (looks_random(word) and "/" not in word) else match[0]
