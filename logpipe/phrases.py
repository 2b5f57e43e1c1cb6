"""Wording that the commands, the analyses and the report share."""


def counted(amount: int, singular: str, plural: str | None = None) -> str:
    """Such as `1 job is`, or `2 jobs are`."""
    return f"{amount:,} {singular if amount == 1 else plural or singular + 's'}"
