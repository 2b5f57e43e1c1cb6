"""Any log of lines. It is read only when an input asks for it."""

from . import log

FORMATS = (log.FORMAT,)
FIELDS = ()
