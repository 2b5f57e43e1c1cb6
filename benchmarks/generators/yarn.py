"""The FairScheduler's state dumps of 201 queues. Half of the leaves are busy, and their figures move in every dump."""

import random
from collections.abc import Iterator
from pathlib import Path

from generators.gridmanager import START
from generators.jobs import stamp

_LOGGER = "DEBUG org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler.statedump"
_SECONDS_BETWEEN_DUMPS = 13
_MEMORY_MB, _VCORES = 67_108_864, 16_384
_NO_CAP = f"<memory:{2**63 - 1}, vCores:{2**31 - 1}>"
_PARENTS, _LEAVES_OF_A_PARENT = 20, 9


def write(path: Path, count: int, seed: int = 1) -> None:
    """Write dumps with `count` queues in all."""
    chance = random.Random(seed)
    second = START
    with path.open("w") as file:
        while count:
            blocks = list(_blocks(chance, random.Random(seed), second))[:count]
            file.write(f"{stamp('%Y-%m-%d %H:%M:%S', second)},{chance.randrange(1000):03} {_LOGGER}: ")
            file.write(", ".join(blocks) + "\n")
            count -= len(blocks)
            second += _SECONDS_BETWEEN_DUMPS


def _blocks(chance: random.Random, settings: random.Random, second: int) -> Iterator[str]:
    """`settings` gives the same values in every dump."""
    whole = f"<memory:{_MEMORY_MB}, vCores:{_VCORES}>"
    yield (
        f"{{Name: root, Weight: 1.0, Policy: fair, FairShare: {whole}, SteadyFairShare: {whole}, MaxShare: {_NO_CAP}, "
        f"MinShare: {_slots(0)}, {_load(chance, 8000)}, MaxAMShare: 0.5, Runnable: {chance.randrange(900)}}}"
    )
    for parent in range(_PARENTS):
        name = f"root.division{parent:02}"
        shares = _shares(name, chance.randrange(_MEMORY_MB // 10), settings)
        yield f"{{{shares}, {_load(chance, 800)}, MaxAMShare: 0.5, Runnable: {chance.randrange(90)}}}"
        for leaf in range(_LEAVES_OF_A_PARENT):
            yield _leaf(f"{name}.team{leaf}", chance, settings, second)


def _leaf(name: str, chance: random.Random, settings: random.Random, second: int) -> str:
    is_busy = chance.random() < 0.5
    fair_mb, apps = (chance.randrange(_MEMORY_MB // 50), chance.randrange(1, 20)) if is_busy else (0, 0)
    at_min_share = (second - chance.randrange(600)) * 1000 + chance.randrange(1000) if is_busy else START * 1000
    return (
        f"{{{_shares(name, fair_mb, settings)}, {_load(chance, 160 * is_busy)}, Runnable: {apps}, "
        f"NumPendingApps: {apps // 7}, NonRunnable: 0, MaxAMShare: 0.5, "
        f"MaxAMResource: <memory:{fair_mb // 2}, vCores:{chance.randrange(_VCORES // 4)}>, "
        f"AMResourceUsage: {_slots(apps)}, LastTimeAtMinShare: {at_min_share}}}"
    )


def _shares(name: str, fair_mb: int, settings: random.Random) -> str:
    cap = _slots(settings.randrange(100, 900)) if settings.random() < 0.3 else _NO_CAP
    return (
        f"Name: {name}, Weight: {settings.randrange(1, 5)}.0, Policy: {settings.choice(('fair', 'fair', 'DRF'))}, "
        f"FairShare: <memory:{fair_mb}, vCores:0>, "
        f"SteadyFairShare: <memory:{settings.randrange(_MEMORY_MB // 100)}, vCores:0>, MaxShare: {cap}, "
        f"MinShare: {_slots(settings.choice((0, 0, 8, 32)))}"
    )


def _load(chance: random.Random, most_containers: int) -> str:
    used, waiting = (int(chance.random() * most_containers) for _ in range(2))
    used_mb = sum(chance.randrange(1, 8) * 512 * part for part in (used // 2, used - used // 2))
    return (
        f"ResourceUsage: <memory:{used_mb}, vCores:{used}>, "
        f"Demand: <memory:{used_mb + waiting * 4096}, vCores:{used + waiting}>"
    )


def _slots(count: int) -> str:
    return f"<memory:{count * 2048}, vCores:{count}>"
