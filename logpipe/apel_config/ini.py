"""An INI file that holds a password. No message quotes a line of it, as configparser's own errors do."""

import configparser
import re
from codecs import BOM_UTF8
from pathlib import Path

from logpipe.errors import UsageError

_MAX_BYTES = 2**20
_INLINE_COMMENT = re.compile(r"\s[#;]")


class Ini:
    """One of APEL's configuration files, with errors that name the key at fault."""

    def __init__(self, path: Path, section: str, expected: str) -> None:
        """`section` tells the `expected` file from APEL's others."""
        self.path = path
        self.warnings: list[str] = []
        """Where APEL will not read the file as its author meant."""
        self._parser = configparser.ConfigParser()
        self._parse(self._text())
        self._forget_password()
        if not self._parser.has_section(section):
            raise UsageError(f"{path}: there is no [{section}] section, so this is not APEL's {expected}")

    def keys(self, section: str) -> list[str]:
        return self._parser.options(section)

    def get(self, section: str, key: str) -> str | None:
        try:
            value = self._parser.get(section, key, fallback=None)
        except configparser.InterpolationError:
            self._warn_of_percent(section, key)
            value = self._parser.get(section, key, raw=True)
        if value and "\n" in value:
            raise self.error(section, key, "is followed by an indented line, which APEL takes as part of its value")
        if value and _INLINE_COMMENT.search(value):
            raise self.error(section, key, "has a comment after it, which APEL takes as part of its value")
        return value

    def required(self, section: str, key: str) -> str:
        if value := self.get(section, key):
            return value
        raise self.error(section, key, "is not set, and APEL needs it")

    def flag(self, section: str, key: str, default: bool = False) -> bool:
        value = self.get(section, key)
        if value is None:
            return default
        if value.lower() not in self._parser.BOOLEAN_STATES:
            raise self.error(section, key, "is neither true nor false, which stops APEL too")
        return self._parser.BOOLEAN_STATES[value.lower()]

    def error(self, section: str, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.path}: [{section}] {key} {problem}")

    def warn(self, problem: str) -> None:
        self.warnings.append(f"{self.path}: {problem}")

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
            self.warn("it starts with a byte order mark, which stops APEL; save it without")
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
            self._warn_of_percent("db", "password")
        for section in self._parser:
            self._parser.remove_option(section, "password")

    def _warn_of_percent(self, section: str, key: str) -> None:
        self.warn(f"[{section}] {key} holds a % that APEL cannot expand, which stops it; write %% for a percent sign")
