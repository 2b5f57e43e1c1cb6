"""Some classes are stored under the names of their fields, or in their order. Renaming one changes a format."""

from dataclasses import fields

import pytest

from logpipe.causes.model import Cluster, Pattern
from logpipe.delivery.receipts import Destination
from logpipe.delivery.spool import Revision
from logpipe.parsers.pastes import Paste
from logpipe.pipeline.health.heartbeats import InputHealth
from logpipe.sources.spans import SpanHashes
from logpipe.tail.checkpoints import Checkpoint, Provisional

STORED = {
    Checkpoint: "name format host timezone year destination mark offset state columns mtime_ms undated provisional "
    "inherited replacing events unparsed dropped dropped_provisionally ignored_bytes earlier_mtimes withdrawn "
    "last_stored read_before paste recognition warning",
    Paste: "margin has_syslog_prefix has_fences has_prose",
    SpanHashes: "start end head tail checksum",
    Provisional: "dataset month digest end is_due",
    Revision: "action dataset month id body owner replaces is_whole",
    Destination: "store token expired",
    Pattern: "signature template category shape code",
    Cluster: "id template category",
    InputHealth: "files failing_files lag_bytes events",
}


@pytest.mark.parametrize("stored", STORED)
def test_the_fields_of_a_stored_class_keep_their_names_and_order(stored):
    names = stored._fields if issubclass(stored, tuple) else [field.name for field in fields(stored)]
    assert " ".join(names) == STORED[stored]
