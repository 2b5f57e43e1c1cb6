"""One scrub of a store and of the state that feeds it. It can be cut off anywhere, and run again."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from itertools import chain
from typing import NamedTuple

from logpipe.causes.rules import load_rules
from logpipe.config.tables import Config
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.destination import open_store
from logpipe.pipeline.scrubbing.cleaner import Cleaner
from logpipe.pipeline.scrubbing.local import StateScrubber
from logpipe.pipeline.scrubbing.stored import StoreScrubber, datasets_in_order
from logpipe.stores.embedded.store import EmbeddedStore
from logpipe.stores.lookups import where
from logpipe.stores.query import Exists


class Scrubbed(NamedTuple):
    """What a scrub changed or, in a dry run, would change."""

    store: str
    documents_read: int
    datasets: dict[str, int]
    state: str | None
    """Its path, if an agent has used it."""
    state_parts: dict[str, int]
    left_out: list[str]
    """What may still hold secrets, each with what to do about it."""


def scrub(config: Config, dry_run: bool) -> Scrubbed:
    directory, rules = DataDir(config), load_rules(config.holds.rules)
    has_state = directory.state_path.exists()
    with (
        directory.locked() if has_state and not dry_run else nullcontext(),
        closing(open_store(config)) as store,
        closing(directory.read_state()) as state,
    ):
        cleaner = Cleaner(rules)
        local, stored = StateScrubber(state, rules, cleaner, dry_run), StoreScrubber(store, cleaner, dry_run)
        with_causes = (store.scan(where((dataset,), Exists("hold.signature"))) for dataset in datasets_in_order())
        cleaner.study(chain(chain.from_iterable(with_causes), local.documents()))
        local.expect_overwrites()
        *others, catalogue = datasets_in_order()
        for dataset in others:
            stored.scrub(dataset)
        local.scrub(stored.open_secrets)
        stored.scrub(catalogue)
        stored.drop_pages()
        left_out = list(_other_files(directory))
        if not isinstance(store, EmbeddedStore):
            left_out += [f"index {name} is closed: open it, and scrub again" for name in store.closed_indices()]
        elif not dry_run:
            store.purge()
        if not dry_run:
            local.purge()
    state_path = str(directory.state_path) if has_state else None
    return Scrubbed(store.name, stored.read, dict(stored.changed), state_path, dict(local.changed), left_out)


def _other_files(directory: DataDir) -> Iterator[str]:
    for path in sorted(directory.path.glob(f"{directory.state_path.name}.damaged-*[0-9]")):
        yield f"{path} is a damaged state, which cannot be scrubbed: delete it, with its -wal file"
