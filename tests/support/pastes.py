"""The forms in which people pass output on."""

import bz2
import gzip
import lzma
from importlib import import_module

from logpipe.sources.content import ZSTD_MODULE


def behind(margin):
    return lambda data: b"".join(margin + line for line in data.splitlines(keepends=True))


def fenced(data, prose=b"Since 9:00 we have 3 of these:\n\n"):
    return prose + b"```console\n" + data.removesuffix(b"\n") + b"\n```\n" + prose


def utf16(data, encoding="utf-16-le"):
    return ("\ufeff" + data.decode()).encode(encoding)


PASTES = {
    "indented": behind(b"    "),
    "tabbed": behind(b"\t"),
    "quoted": lambda data: behind(b"> ")(data).replace(b"\n> \n", b"\n>\n"),
    "quoted twice": behind(b"> > "),
    "syslog": behind(b"Mar  4 14:02:15 ap1 condor: "),
    "journal": behind(b"2026-03-14T14:02:15+0100 ap1.example.org htcondor[7731]: "),
    "fenced": fenced,
    "fenced in a quotation": lambda data: behind(b"> ")(fenced(data)),
}
PACKINGS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".zst": lambda data: import_module(ZSTD_MODULE).compress(data),
    ".le": utf16,
    ".be.gz": lambda data: gzip.compress(utf16(data, "utf-16-be")),
}
