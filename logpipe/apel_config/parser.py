"""`parser.cfg`: which files APEL loads, and how."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

from logpipe.apel_config.ini import Ini
from logpipe.errors import UsageError

_BATCH_TYPES = ("HTCondor", "LSF", "PBS", "SGE", "SLURM")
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


@dataclass(frozen=True)
class ParserCfg:
    """The settings of `parser.cfg` that decide which lines APEL loads."""

    path: Path
    site: str
    lrms_server: str
    blah: Folder | None
    batch: Folder | None
    """None where the section is not enabled."""
    batch_type: str | None
    parallel: bool
    reparse: bool
    scale_host_factor: bool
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
    ini = Ini(path, "site_info", "parser.cfg")
    site, server = ini.required("site_info", "site_name"), ini.get("site_info", "lrms_server") or ""
    if not server:
        ini.warn("[site_info] lrms_server is not set, so APEL loads no file")
    batch_type = _batch_type(ini) if ini.flag("batch", "enabled") else None
    blah = _folder(ini, "blah", "apel.blah") if ini.flag("blah", "enabled") else None
    batch = _folder(ini, "batch", "lsf.acct" if batch_type == "LSF" else "apel.batch") if batch_type else None
    parallel, reparse, scale = (ini.flag("batch", key) for key in ("parallel", "reparse", "scale_host_factor"))
    return ParserCfg(path, site, server, blah, batch, batch_type, parallel, reparse, scale, tuple(ini.warnings))


def _batch_type(ini: Ini) -> str:
    written = ini.required("batch", "type")
    known = next((name for name in _BATCH_TYPES if name.lower() == written.lower()), None)
    if known is None:
        raise ini.error("batch", "type", f"is none of {', '.join(_BATCH_TYPES)}")
    if known != written:
        ini.warn(f"[batch] type must be spelt {known}, or APEL loads no batch file")
    return known


def _folder(ini: Ini, section: str, dataset: str) -> Folder:
    key = "filename_pattern" if ini.get(section, "filename_prefix") is None else "filename_prefix"
    try:
        names = re.compile(ini.get(section, key) or "")
    except (re.error, OverflowError, RecursionError):
        raise ini.error(section, key, "is not a regular expression, which stops APEL too") from None
    path = ini.path.absolute().parent / ini.required(section, "dir")
    return Folder(dataset, path, names, ini.flag(section, "subdirs"))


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
