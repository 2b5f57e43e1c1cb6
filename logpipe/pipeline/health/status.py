"""Gathers what `status` reports: the counters, the spool, the last error and each file."""

from typing import Any

from logpipe.config.tables import Config, InputConfig
from logpipe.delivery.dead_letters import DeadLetters
from logpipe.delivery.spool import Backlog
from logpipe.parsers.times import iso
from logpipe.pipeline.datadir import DataDir
from logpipe.pipeline.health.files import open_inspector
from logpipe.tail.inputs import resolve

COUNTERS = {
    "read": "Events read and spooled.",
    "stored": "Events that the store took.",
    "duplicate": "Events that the store already had.",
    "rejected": "Events that went to dead letters.",
    "unparsed": "Records that could not be understood, and are stored as text.",
    "dropped": "Events that an input is set to drop.",
    "withdrawn": "Events of a half-written record that were replaced when it grew.",
    "read_bytes": "Bytes read, after decompression.",
    "ignored_bytes": "Bytes that are no record: prompts, noise, a job's own output.",
    "nul_bytes": "NUL bytes that were left out of text.",
}


def status_of(config: Config) -> dict[str, Any]:
    """Look at the files that the last agent was told to read, so that the answer is also right while none runs."""
    directory = DataDir(config)
    directory.require_state()
    with open_inspector(config) as inspector:
        state = inspector.state
        agent = state.note("agent") or {"inputs": [], "max_spool_bytes": config.spool.max_size}
        inputs = [resolve(InputConfig(**each), "", directory.path) for each in agent["inputs"]]
        counters, error = state.counters(), state.note("last_error")
        backlog = Backlog.of(counters)  # of the same moment, so that the numbers add up
        return {
            "agent_pid": directory.agent_pid(),
            "store": (state.note("destination") or {}).get("store"),
            "counters": {name: counters[name] for name in COUNTERS},
            "spool": {
                "documents": backlog.writes,
                "bytes": backlog.bytes,
                "full": backlog.bytes >= agent["max_spool_bytes"],
            },
            "dead_letters": len(DeadLetters(state)),
            "last_error": error and {"time": iso(error.pop("time_ms")), **error},
            "files": [*inspector.of(inputs), *inspector.others()],
        }
