"""`parser.cfg`: which files APEL loads, and how."""

import glob
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from logpipe.apel_config.ini import Ini, Stop
from logpipe.errors import UsageError
from logpipe.parsers.apel.rules import BATCH_TYPES, PARSER_KEYS

_PIECE = re.compile(
    r"""(?P<anything>\.\*)
      | (?: (?P<digit>\\d) | (?P<any>\.) | (?P<set>\[\w[\w-]*\]) | \\(?P<escaped>\W) | (?P<plain>[^\\^$*+?{}\[\]|()]) )
        (?:\{(?P<times>[0-9]{1,2})\})?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Folder:
    """A `[blah]` or `[batch]` section."""

    dataset: str
    path: Path
    names: re.Pattern[str]
    """Matches the start of a base name."""
    subdirs: bool
    is_relative: bool
    """It was written as a relative path, which starts at the folder of `parser.cfg`."""


@dataclass(frozen=True)
class ParserCfg:
    """The settings of `parser.cfg` that decide which lines APEL loads."""

    path: Path
    site: str
    lrms_server: str
    blah: Folder | None
    batch: Folder | None
    """None where the section is not enabled, or names no folder."""
    batch_type: str | None
    parallel: bool
    reparse: bool
    scale_host_factor: bool
    stamps_in_ms: bool
    reparses_blah: bool
    logs: tuple[Path, ...]
    """The log of `apelparser`, and that of `apelclient` if its `client.cfg` lies beside this file."""
    stops: tuple[Stop, ...]
    lacks: tuple[str, ...]
    """The required keys that are missing, if the file is only an excerpt."""
    warnings: tuple[str, ...]

    def globs(self, folder: Folder) -> tuple[Path, ...]:
        """The same files, as an input's paths."""
        names = [_as_glob(choice) for choice in _choices(folder.names.pattern)]
        if None in names:
            raise UsageError(
                f"{self.path}: the pattern for the names of {folder.dataset} files is too intricate to follow; "
                "give their folder as a PATH too"
            )
        base = Path(glob.escape(str(folder.path)), "**" if folder.subdirs else "")
        return tuple(base / name for name in names if name)


def read_parser_cfg(path: Path) -> ParserCfg:
    ini = Ini(path, "site_info", "APEL's parser.cfg")
    ini.require(PARSER_KEYS)
    written = (ini.get("batch", "type") or "").lower()
    batch_type = next((name for name in BATCH_TYPES if name.lower() == written), None)
    blah = _folder(ini, "blah", "apel.blah")
    batch = _folder(ini, "batch", "lsf.acct" if batch_type == "LSF" else "apel.batch")
    return ParserCfg(
        path=path,
        site=ini.site,
        lrms_server=ini.get("site_info", "lrms_server") or "",
        blah=blah,
        batch=batch,
        batch_type=batch_type if batch else None,
        parallel=ini.flag("batch", "parallel"),
        reparse=ini.flag("batch", "reparse"),
        scale_host_factor=ini.flag("batch", "scale_host_factor"),
        stamps_in_ms=ini.flag("batch", "ge_ms_timestamps"),
        reparses_blah=ini.flag("blah", "reparse"),
        logs=_logs(ini),
        stops=tuple(ini.stops),
        lacks=tuple(ini.lacks),
        warnings=tuple(ini.warnings),
    )


def _folder(ini: Ini, section: str, dataset: str) -> Folder | None:
    written = ini.get(section, "dir")
    if not (written and ini.flag(section, "enabled", default=True)):
        return None
    key = "filename_pattern" if ini.get(section, "filename_prefix") is None else "filename_prefix"
    try:
        names = re.compile(ini.get(section, key) or "")
    except (re.error, OverflowError, RecursionError):
        raise ini.error(section, key, "is not a regular expression, which stops APEL too") from None
    path = Path(os.path.normpath(ini.path.absolute().parent / written))
    return Folder(dataset, path, names, ini.flag(section, "subdirs"), not written.startswith("/"))


def _logs(ini: Ini) -> tuple[Path, ...]:
    names = [ini.get("logging", "logfile")]
    with suppress(UsageError):
        names.append(Ini(ini.path.with_name("client.cfg"), "spec_updater", "").get("logging", "logfile"))
    return tuple(dict.fromkeys(ini.path.absolute().parent / name for name in names if name))


def _choices(pattern: str) -> list[str]:
    """`a|b` and `x(a|b)y` as two patterns each."""
    if match := re.fullmatch(r"([^()|]*)\((?:\?:)?([^()]*)\)([^()|]*)", pattern):
        return [match[1] + choice + match[3] for choice in match[2].split("|")]
    return pattern.split("|")


def _as_glob(pattern: str) -> str | None:
    rest = pattern.removeprefix("^")
    parts = []
    while match := _PIECE.match(rest):
        parts.append(_glob_of(match) * int(match["times"] or 1))
        rest = rest[match.end() :]
    return re.sub(r"\*{2,}", "*", "".join(parts) + ("" if rest else "*")) if rest in ("", "$") else None


def _glob_of(piece: re.Match[str]) -> str:
    for group, wildcard in (("anything", "*"), ("digit", "[0-9]"), ("any", "?")):
        if piece[group]:
            return wildcard
    return piece["set"] or glob.escape(piece["escaped"] or piece["plain"])
