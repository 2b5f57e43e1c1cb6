"""Writes logs as daemons do, in torn pieces, and rotates them as logrotate does. Every generation is kept."""

import gzip
import random
import shutil
from collections import Counter
from pathlib import Path

from soaking.records import KINDS, Kind, kind_of

_ODD = "copytruncate to an odd suffix"
ROTATIONS = ("rename", "rename with late writes", "copytruncate", _ODD)
_LAST_RECORD_BYTES = 60


class Log:
    def __init__(self, path: Path) -> None:
        self.unwritten = bytearray()
        self._path = path
        self._generations = 0
        self._odd: list[Path] = []
        path.parent.mkdir(exist_ok=True)
        self._file = path.open("ab", buffering=0)

    def write(self, keep_back: int = 0) -> None:
        """Write all but the last bytes, which leaves the last record torn."""
        size = max(len(self.unwritten) - keep_back, 0)
        self._file.write(self.unwritten[:size])
        del self.unwritten[:size]

    def rotate(self, how: str) -> None:
        """The writer rests during a copytruncate, since no reader could save a line that fell into the gap."""
        if how != "rename with late writes":
            self.write()
        if how == _ODD:
            self._odd.append(shutil.copy(self._path, self._path.with_name(f"{self._path.name}.kept{len(self._odd)}")))
            self._file.truncate(0)
            return
        for age in range(self._generations, 0, -1):
            suffix = "" if self._generation(age).exists() else ".gz"
            self._generation(age, suffix).rename(self._generation(age + 1, suffix))
        self._generations += 1
        if how == "copytruncate":
            shutil.copy(self._path, self._generation(1))
            self._file.truncate(0)
        else:
            self._path.rename(self._generation(1))
            self.close()
            self._file = self._path.open("ab", buffering=0)

    def compress(self) -> int:
        """Gzip all but the newest generation, and count them."""
        older = (*map(self._generation, range(2, self._generations + 1)), *self._odd[:-1])
        plain = [path for path in older if path.exists()]
        for source in plain:
            target = source.with_name(f"{source.name}.gz")
            with source.open("rb") as data, gzip.open(target, "wb", compresslevel=1) as archive:
                shutil.copyfileobj(data, archive)
            shutil.copystat(source, target)
            source.unlink()
        return len(plain)

    def copy_in_part(self, folder: Path, share: float) -> None:
        """As a backup that breaks off, nearly always within a record."""
        folder.mkdir()
        with self._path.open("rb") as data:
            (folder / self._path.name).write_bytes(data.read(int(self._path.stat().st_size * share)))

    def close(self) -> None:
        self.write()
        self._file.close()

    def _generation(self, age: int, suffix: str = "") -> Path:
        return self._path.with_name(f"{self._path.name}.{age}{suffix}")


class Writers:
    def __init__(
        self, folder: Path, chance: random.Random, done: Counter[str], kinds: tuple[Kind, ...] = KINDS
    ) -> None:
        self._kinds = kinds
        self._logs = {kind: Log(folder / kind.file_name) for kind in kinds}
        self._folder = folder
        self._rotated = [log for kind, log in self._logs.items() if "/" not in kind.file_name]
        self._chance = chance
        self._done = done

    def write_up_to(self, last: int) -> None:
        for number in range(self._done["records"] + 1, last + 1):
            kind = kind_of(number, self._kinds)
            self._logs[kind].unwritten += kind.record(number).text.encode()
        self._done["records"] = last
        for log in self._logs.values():
            log.write(keep_back=self._chance.randrange(_LAST_RECORD_BYTES))
            self._done["torn writes"] += bool(log.unwritten)

    def rotate(self) -> None:
        log, how = self._chance.choice(self._rotated), self._chance.choice(ROTATIONS)
        log.rotate(how)
        self._done[f"rotations by {how}"] += 1
        if self._chance.random() < 0.5:
            self._done["generations gzipped"] += log.compress()

    def copy_in_part(self) -> None:
        self._done["partial copies"] += 1
        folder = self._folder / f"saved-{self._done['partial copies']}"
        self._chance.choice(self._rotated).copy_in_part(folder, self._chance.uniform(0.1, 1))

    def close(self) -> None:
        for log in self._logs.values():
            log.close()
