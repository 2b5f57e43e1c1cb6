"""Reads resource values, such as `<memory:4096, vCores:4, yarn.io/gpu: 2>`, and compares them as YARN does.

The comparisons are the FairScheduler's rules for starved, capped and blocked queues. They run for every queue of every
dump, and plain loops take a third of the time of `any` and `max`.
"""

import math
import re

from ..base import Fields
from ..text import storable

MEMORY = "memory_mb"
VCORES = "vcores"
UNBOUNDED = math.inf

Resource = dict[str, float]
"""Amounts by the last part of their field's name. YARN leaves out a custom resource whose amount is 0."""

_USUAL = re.compile(r"<memory:([0-9]{1,9}), vCores:([0-9]{1,9})>")  # too short to be one of Java's maxima
_COMPONENT = re.compile(r"([\w./-]{1,200}): ?(-?[0-9]{1,19}(?:\.[0-9]+)?)([pnumkMGTP]|[KMGTP]i|)", re.ASCII)
_STANDARD = {"memory": MEMORY, "vCores": VCORES}
_NOT_IN_A_KEY = re.compile(r"[^A-Za-z0-9]")
_JAVA_MAXIMA = (str(2**63 - 1), str(2**31 - 1))
_POWERS_OF_TEN = {"p": -12, "n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_POWERS_OF_TWO = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50}


def parse(text: str) -> Resource:
    if usual := _USUAL.fullmatch(text):
        return {MEMORY: int(usual[1]), VCORES: int(usual[2])}
    resource: Resource = {}
    for part in text.strip("<>").split(","):
        # Vendors add keys that are no resource, such as `max memory`. Those do not match.
        if match := _COMPONENT.fullmatch(part.strip()):
            name, number, unit = match.groups()
            if name not in _STANDARD:
                resource[f"custom.{_NOT_IN_A_KEY.sub('_', name)}"] = _amount(number, unit)
            elif not unit and "." not in number:
                resource[_STANDARD[name]] = _count(number)
    if MEMORY not in resource or VCORES not in resource:
        raise ValueError(f"{text[:80]!r} does not give memory and vCores as whole numbers")
    return resource


def _count(number: str) -> float:
    return UNBOUNDED if number in _JAVA_MAXIMA else storable(int(number))


def _amount(number: str, unit: str) -> float:
    if number in _JAVA_MAXIMA:
        return UNBOUNDED
    amount = math.ldexp(float(f"{number}e{_POWERS_OF_TEN.get(unit, 0)}"), _POWERS_OF_TWO.get(unit, 0))
    return int(amount) if amount.is_integer() and abs(amount) < 2**53 else amount


def as_fields(prefix: str, resource: Resource) -> Fields:
    """Unbounded amounts are left out: as numbers they would overflow every sum."""
    return {f"{prefix}.{key}": amount for key, amount in resource.items() if amount != UNBOUNDED}


def reaches(amounts: Resource, cap: Resource) -> bool:
    for key, limit in cap.items():  # noqa: SIM110
        if limit != UNBOUNDED and amounts.get(key, 0) >= limit:
            return True
    return False


def below_min_share(usage: Resource, demand: Resource, min_share: Resource) -> bool:
    for key, share in min_share.items():
        used = usage.get(key, 0)
        if used < share and used < demand.get(key, 0):
            return True
    return False


def fair_target(fair_share: Resource, demand: Resource, threshold: float) -> Resource:
    """What a queue must have for it not to count as starved."""
    target = {}
    for key, share in fair_share.items():
        due, wanted = share if share == UNBOUNDED else math.floor(threshold * share), demand.get(key, 0)
        target[key] = due if due < wanted else wanted
    return target


def dominant_share(amounts: Resource, capacity: Resource) -> float:
    """The largest part of any one of the cluster's resources, which is what the DRF policy compares."""
    parts = [amounts.get(key, 0) / total for key, total in capacity.items() if 0 < total < UNBOUNDED]
    return max(parts) if parts else 0
