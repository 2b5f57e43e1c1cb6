"""A row of `sshare`: an account's or a user's fair share."""

from collections.abc import Collection, Sequence

from ..base import Context, Fields, State
from .columns import WORD, Cells, ParsedRow, SlurmTool, kind

DATASET = "slurm.share"

_FLOATS = {
    "NORMSHARES": "slurm.share.norm_shares",
    "NORMUSAGE": "slurm.share.norm_usage",
    "EFFECTVUSAGE": "slurm.share.effective_usage",
    "FAIRSHARE": "slurm.share.fair_share",
    "LEVELFS": "slurm.share.level_fs",
}
_NUMBERS = {
    "RAWSHARES": kind(r"[0-9]{1,20}|parent"),
    "RAWUSAGE": kind(r"[0-9]{1,20}"),
    **dict.fromkeys(_FLOATS, kind(r"-?(?:[0-9]{1,30}(?:\.[0-9]{1,30})?(?:e[+-][0-9]{1,2})?|inf|nan)")),
}
_KINDS = {
    "ACCOUNT": kind(r" *+\S++"),
    **dict.fromkeys(("USER", "CLUSTER", "PARTITION"), WORD),
    **dict.fromkeys(("GRPTRESMINS", "GRPTRESRAW", "TRESRUNMINS"), kind(r"[\w/:]++=\S*+", optional=True)),
    **_NUMBERS,
}
_OWN_NAMES = frozenset(("RawShares", "NormShares", "RawUsage", "EffectvUsage", "FairShare", "LevelFS"))
_ACCOUNT_ROW = {"USER", "PARTITION"}
_BLANK_SETS = (
    (),
    {"PARTITION"},
    _ACCOUNT_ROW | {"FAIRSHARE"},
    _ACCOUNT_ROW,
)
_MAX_DEPTH = 64


def _is_header(names: Collection[str]) -> bool:
    return "Account" in names and not _OWN_NAMES.isdisjoint(names)


def _blank_sets(row: str) -> Sequence[Collection[str]]:
    if "parent" in row.split():
        return [{"LEVELFS", *blanks} for blanks in _BLANK_SETS]
    if row.split()[0] == "root" and not row.startswith(" "):
        root = _ACCOUNT_ROW | {"RAWSHARES", "NORMUSAGE", "LEVELFS"}
        return [root | {"FAIRSHARE"}, root, *_BLANK_SETS]
    return _BLANK_SETS


def _read(cells: Cells, _context: Context, table: State) -> ParsedRow:
    account = cells["ACCOUNT"].lstrip(" ")
    if not account:
        raise ValueError("its Account is blank")
    for name, number in _NUMBERS.items():
        if cells.get(name) and not number.fits(cells[name]) and not cells[name].endswith("+"):
            raise ValueError(f"its {name} is not a number")
    indent, user = len(cells["ACCOUNT"]) - len(account), cells.get("USER")
    if account == "root" and not user:  # it has no indent of its own
        table["margin"] = indent
    depth = max(indent - table.get("margin", 0), 0)
    fields = {
        "event.action": "user_share" if user else "account_share",
        "slurm.account": account,
        "user.name": user,
        "slurm.cluster": cells.get("CLUSTER"),
        "job.queue": cells.get("PARTITION"),
        "slurm.share.depth": depth,
        "slurm.share.parent_account": None if user else _parent(table.setdefault("accounts", []), depth, account),
        "slurm.share.raw_shares": _long(cells.get("RAWSHARES", "")),
        "slurm.share.uses_parent_shares": cells["RAWSHARES"] == "parent" if cells.get("RAWSHARES") else None,
        "slurm.share.raw_usage": _long(cells.get("RAWUSAGE", "")),
        **{field: _float(cells.get(name, "")) for name, field in _FLOATS.items()},
    }
    return ParsedRow(fields | _level_flags(cells.get("LEVELFS", "")))


def _parent(ancestors: list[list[int | str]], depth: int, account: str) -> int | str | None:
    """`ancestors` holds the depth and name of each account on the way down to the row before."""
    while ancestors and int(ancestors[-1][0]) >= depth:
        ancestors.pop()
    parent = ancestors[-1][1] if ancestors else None
    if len(ancestors) < _MAX_DEPTH:
        ancestors.append([depth, account[:255]])
    return parent


def _long(text: str) -> int | None:
    return int(text) if text.isdigit() and int(text) < 2**63 else None


def _float(text: str) -> float | None:
    return float(text) if text[-1:].isdigit() else None


def _level_flags(text: str) -> Fields:
    level = _float(text)
    if level is None and text != "inf":
        return {}
    return {"slurm.share.level_fs_infinite": level is None, "slurm.share.over_served": level is not None and level < 1}


SSHARE = SlurmTool(DATASET, _KINDS, ("ACCOUNT",), _is_header, _read, _blank_sets)
