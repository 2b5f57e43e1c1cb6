"""An INI file that holds a password. No message quotes a line of it, as configparser's own errors do."""

import configparser
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from logpipe.errors import UsageError
from logpipe.parsers.apel.rules import Key
from logpipe.parsers.apel.verdict import as_text

_MAX_BYTES = 2**20
_INLINE_COMMENT = re.compile(r"\s[#;]")


class Stop(NamedTuple):
    """A setting because of which APEL loads or publishes nothing."""

    section: str
    text: str
    """Names the key, and says what to write."""


class Ini:
    """One of APEL's configuration files, with errors that name the key at fault."""

    def __init__(self, path: Path, section: str, expected: str) -> None:
        """`section` tells the `expected` file from APEL's others."""
        self.path = path
        self.warnings: list[str] = []
        """Where APEL will not read the file as its author meant."""
        self.stops: list[Stop] = []
        self.lacks: list[str] = []
        """The required keys that are missing, if the file is an excerpt."""
        self._parser = configparser.ConfigParser()
        self._parse(self._text())
        self._forget_password()
        self.site = self.get(section, "site_name") or ""
        if not self.site:
            doubt = "" if self._parser.has_section(section) else f"; there is no such section, so is this {expected}?"
            raise self.error(section, "site_name", f"is not set, and APEL needs it{doubt}")

    def keys(self, section: str) -> list[str]:
        return self._parser.options(section)

    def get(self, section: str, key: str, *, is_list: bool = False) -> str | None:
        try:
            value = self._parser.get(section, key, fallback=None)
        except configparser.InterpolationError:
            self._stop_at_percent(section, key)
            value = self._parser.get(section, key, raw=True)
        if value and "\n" in value and not is_list:
            raise self.error(section, key, "is followed by an indented line, which APEL takes as part of its value")
        if value and _INLINE_COMMENT.search(value):
            self.warn(f"[{section}] {key} has a comment after it, which APEL takes as part of its value")
        return value

    def flag(self, section: str, key: str, default: bool = False) -> bool:
        return self._parser.BOOLEAN_STATES.get((self.get(section, key) or "").lower(), default)

    def require(self, keys: Sequence[Key]) -> None:
        """Note each key at which APEL stops.

        A file that lacks a whole section, and keys of another too, is an excerpt that somebody made for logpipe.
        """
        missing = []
        for key in keys:
            if key.when and not re.fullmatch(key.when[2], self.get(*key.when[:2]) or ""):
                continue
            value = self.get(key.section, key.name)
            if value is None and not key.is_optional:
                missing.append(key)
            elif value is not None and not re.fullmatch(key.form, value):
                self.stop(key.section, f"{key.name} has a value that APEL cannot use; write {key.name} = {key.example}")
        sections = {key.section for key in missing}
        if len(sections) > 1 and not all(map(self._parser.has_section, sections)):
            self.lacks = [f"[{key.section}] {key.name}" for key in missing]
            return
        for key in missing:
            self.stop(key.section, f"{key.name} is missing; add {key.name} = {key.example}")

    def stop(self, section: str, problem: str) -> None:
        if (stop := Stop(section, f"[{section}] {problem}" if section else problem)) not in self.stops:
            self.stops.append(stop)

    def error(self, section: str, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.path}: [{section}] {key} {problem}")

    def warn(self, problem: str) -> None:
        if (warning := f"{self.path}: {problem}") not in self.warnings:
            self.warnings.append(warning)

    def _text(self) -> str:
        try:
            with self.path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"{self.path}: {error.strerror}") from None
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{self.path}: it is over 1 MiB, so this is not a configuration of APEL")
        if b"\0" in data:
            raise UsageError(f"{self.path}: it is not UTF-8 text (perhaps UTF-16), which APEL cannot read either")
        if data.startswith(BOM_UTF8):
            self.stop("", "the file starts with a byte order mark; save it without")
        if as_text(data) is None:
            self.stop("", "the file holds a byte that is not UTF-8; save it as UTF-8")
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")

    def _parse(self, text: str) -> None:
        try:
            self._parser.read_string(text)
            return
        except configparser.MissingSectionHeaderError as error:
            problem = f"line {error.lineno} comes before any [section]"
        except configparser.ParsingError as error:
            problem = f"line {error.errors[0][0]} is neither a [section] nor key = value"
        except configparser.DuplicateSectionError as error:
            problem = f"line {error.lineno} repeats a section"
        except configparser.DuplicateOptionError as error:
            problem = f"line {error.lineno} repeats a key of its section"
        # Raised out here, so that it carries no other error, with the line, as its context.
        raise UsageError(f"{self.path}: {problem}, which stops APEL too")

    def _forget_password(self) -> None:
        """Then not even `%(password)s` in another value can bring it out."""
        try:
            self._parser.get("db", "password", fallback=None)
        except configparser.InterpolationError:
            self._stop_at_percent("db", "password")
        for section in self._parser:
            if self._parser.remove_option(section, "password"):
                self._parser.set(section, "password", "-")

    def _stop_at_percent(self, section: str, key: str) -> None:
        self.stop(section, f"{key} holds a % that APEL cannot expand; write %% for a percent sign")
