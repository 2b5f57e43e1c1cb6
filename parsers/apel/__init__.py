"""APEL's input, which is blah lines (whose job, through which CE) and batch lines (what it used), and its own log."""

from . import batch, blah, log
from .fields import FIELDS

__all__ = ["FIELDS", "FORMATS"]

FORMATS = (log.FORMAT, blah.FORMAT, batch.FORMAT)
