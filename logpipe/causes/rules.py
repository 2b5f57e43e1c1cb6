"""Turns a message into its pattern, as the rules files say.

Wrappers are stripped, values and names are masked, and each remaining word is marked as exact, familiar or unfamiliar.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

from logpipe.causes.model import Pattern, digest
from logpipe.causes.rulefile import Rule, RuleFile, check_expressions, read_rule_file
from logpipe.causes.shapes import EXACT, UNFAMILIAR, VALUE, WORD
from logpipe.errors import UsageError

OTHER = "other"

# Wrappers are at the start of a message and the innermost error at its end.
_HEAD = 3000
_TAIL = 1000
_CACHED_WORDS = 8192
_CACHED_TEXTS = 2048

_DATA = Path(__file__).parent / "data"
_NUMBER = re.compile(r"[0-9](?<!\w.)(?:x[0-9a-fA-F]+|[0-9]*)\b")
_PLACEHOLDER = re.compile(r"<[a-z]+>")
_PARTS = re.compile(r"[-/'._]")
_IDENTIFIER = re.compile(r"[A-Z_]{2}|[a-z][A-Z]|[0-9]")
_SHORTEST_STEM = 3
_INFLECTIONS = ("s", "es")


def load_rules(extra: Sequence[Path] = (), builtin: bool = True) -> "Rules":
    """The general rules, HTCondor's unless `builtin` is false, and a site's own files."""
    return _read_rules(extra, builtin) if extra else _shipped_rules(builtin)


@cache
def _shipped_rules(builtin: bool) -> "Rules":
    """Read once in a process, since only a site's own files can change under it."""
    return _read_rules((), builtin)


def _read_rules(extra: Sequence[Path], builtin: bool) -> "Rules":
    shipped = [_DATA / "htcondor.toml"] if builtin else []
    own = [check_expressions(read_rule_file(path)) for path in extra]
    return Rules([*own, *map(read_rule_file, (*shipped, _DATA / "general.toml"))])


class Rules:
    """Applies the rules of several files to messages. Those of an earlier file are tried first."""

    def __init__(self, files: Sequence[RuleFile]) -> None:
        def rules(kind: str) -> list[Rule]:
            return [rule for file in files for rule in file.rules[kind]]

        def words(name: str) -> list[str]:
            return [word for file in files for word in file.words[name]]

        self._unwraps, self._values, self._codes = rules("unwrap"), rules("value"), rules("code")
        self._rewrites, self._exact = rules("rewrite"), rules("exact")
        self._files = files
        self._advice = {name: advice for file in reversed(files) for name, advice in file.advice.items()}
        for rule in (*rules("classify"), *rules("advise")):
            if rule.category not in self._advice:
                raise UsageError(f"{rule.source}.category: must be a key of [advice]: {', '.join(self._advice)}")
        self._vocabulary = Vocabulary(words("familiar"), words("endings"))
        cues = "|".join(map(re.escape, words("cues")))
        self._named = re.compile(
            rf"""(?:\b(?i:{cues})(?:: ?|=| = | )|(?<!\w)(['"`]))(?=([^\W\d][\w/-]*+)(?(1)['"`]|(?![('])))"""
        )
        # Messages rarely repeat, but what is left of them after each step does.
        self._mask_word = lru_cache(_CACHED_WORDS)(partial(_mask_values, rules=self._values))
        self._from_masked = lru_cache(_CACHED_TEXTS)(self._mask_numbers)
        self._from_numberless = lru_cache(_CACHED_TEXTS)(self._rewrite)
        self._from_template = lru_cache(_CACHED_TEXTS)(self._describe)
        self._with_code = lru_cache(_CACHED_TEXTS)(self.categorised)

    def advice(self, category: str, template: str = "") -> str:
        """What an operator does about holds of this category, or about the one cause that has this template."""
        for file in self._files:
            for rule in file.rules["advise"]:
                if rule.category == category and rule.fits(template):
                    return rule.result
            if category in file.advice:
                return file.advice[category]
        return self._advice[OTHER]

    def categorised(self, pattern: Pattern, code: int) -> Pattern:
        """The pattern with that hold code, and the category that these rules give it.

        It may have got its category from rules that its agent has and these lack. It keeps that, if these have no
        such category, or none for the pattern.
        """
        category = self._category(pattern.template, code)
        if category == OTHER or pattern.category not in self._advice:
            category = pattern.category
        return replace(pattern, code=code, category=category)

    def pattern(self, text: str, code: int = 0) -> Pattern:
        """A pure function of the text, the hold code and the rules. The code plays no part in the signature."""
        text = text.strip()
        if len(text) > _HEAD + _TAIL:
            text = f"{text[:_HEAD].rsplit(' ', 1)[0]} ... {text[-_TAIL:].split(' ', 1)[-1]}"
        if "  " in text or not text.isprintable():
            text = " ".join(text.split())
        text = _substitute(self._unwraps, text)
        pattern = self._from_masked(" ".join(map(self._mask_word, text.split())))
        return self._with_code(pattern, code) if code else pattern

    def _mask_numbers(self, text: str) -> Pattern:
        if _NUMBER.search(text):
            codes = _covered(self._codes, text)
            text = _NUMBER.sub(lambda number: number[0] if number.end() - 1 in codes else "<n>", text)
        return self._from_numberless(text)

    def _rewrite(self, text: str) -> Pattern:
        text = " ".join(_substitute(self._rewrites, text).split())
        return self._from_template(self._mask_names(text))

    def _mask_names(self, text: str) -> str:
        """Mask each word that is in quotes or follows a cue such as `user`, unless it is plain language."""
        names = [found for found in self._named.finditer(text) if self._is_name(found[2], quoted=bool(found[1]))]
        exact = _covered(self._exact, text) if names else set()
        for found in reversed(names):
            if found.start(2) not in exact:
                text = f"{text[: found.start(2)]}<name>{text[found.end(2) :]}"
        return text

    def _is_name(self, word: str, quoted: bool) -> bool:
        # Programs quote their own terms too, but what follows `queue` is a name in any spelling.
        return not (self._vocabulary.is_wording(word) if quoted else self._vocabulary.knows(word))

    def _describe(self, template: str) -> Pattern:
        exact = _covered(self._exact, template)
        shape = " ".join([self._mark(word[0], word.start() in exact) for word in WORD.finditer(template)])
        return Pattern(digest(template, 16), template, self._category(template), shape)

    def _category(self, template: str, code: int = 0) -> str:
        """The cause inside a wrapper goes before the wrapper, but not before the rules of an earlier file."""
        for position, file in enumerate(self._files):
            inside = _substitute(file.rules["wrapper"], template)
            of_cause = inside != template and _classify(self._files[position:], inside)
            if category := of_cause or _classify([file], template, code):
                return category
        return OTHER

    def _mark(self, word: str, exact: bool) -> str:
        if _PLACEHOLDER.match(word):
            return VALUE
        if exact or not word[0].isalpha():
            return EXACT + word.lower()
        return word.lower() if self._vocabulary.is_wording(word) else UNFAMILIAR + word.lower()


def _classify(files: Sequence[RuleFile], text: str, code: int = 0) -> str | None:
    rules = (rule for file in files for rule in file.rules["classify"])
    return next((rule.result for rule in rules if rule.fits(text, code)), None)


def _substitute(rules: Sequence[Rule], text: str) -> str:
    for rule in rules:
        if rule.when in text:
            text = rule.regex.sub(rule.result, text)
    return text


def _covered(rules: Sequence[Rule], text: str) -> set[int]:
    """The offsets in the text that some rule matches."""
    offsets: set[int] = set()
    for rule in rules:
        if rule.when in text:
            for found in rule.regex.finditer(text):
                offsets.update(range(*found.span()))
    return offsets


def _mask_values(word: str, rules: Sequence[Rule]) -> str:
    """Mask what the first rule that applies finds; later rules see only the text around that."""
    if len(word) < 2 or word.isdecimal():
        return word
    remaining = iter(rules)
    for rule in remaining:
        if rule.when in word and (first := rule.regex.search(word)):
            break
    else:
        return word
    placeholder = rule.result and f"<{rule.result}>"
    if first.start() == 0 and len(word) - first.end() < 2:
        return (placeholder or first[0]) + word[first.end() :]
    later = list(remaining)
    masked = ""
    position = 0
    for found in rule.regex.finditer(word):
        masked += _mask_values(word[position : found.start()], later) + (placeholder or found[0])
        position = found.end()
    return masked + _mask_values(word[position:], later)


class Vocabulary:
    """Tells words of plain language from words that may be names, such as those of hosts and users."""

    def __init__(self, familiar: Iterable[str], endings: Iterable[str]) -> None:
        self._familiar = frozenset(word + ending for word in familiar for ending in ("", *_INFLECTIONS))
        self._endings = tuple(ending + plural for ending in endings for plural in ("", "s"))

    def knows(self, word: str) -> bool:
        """Whether this is plain language, like `quota`, `rejected` or `read-only`."""
        word = word.lower()
        return word in self._familiar or all(map(self._knows_part, _PARTS.split(word)))

    def is_wording(self, word: str) -> bool:
        """Also true of a program's own terms, like `SCITOKENS` or `QOSMaxJobsLimit`."""
        return self.knows(word) or bool(_IDENTIFIER.search(word) and not word.islower())

    def _knows_part(self, part: str) -> bool:
        return len(part) < 2 or part in self._familiar or part[_SHORTEST_STEM:].endswith(self._endings)
