"""Random documents and random queries give the same hits, in the same order, in the embedded store and on a server."""

import random

import pytest

from logpipe.errors import UsageError
from logpipe.parsers.times import iso
from tests.stores.documents import NINE_MS, apply, document, fill, hits, query, write_of

WORDS = [
    *["held", "Held", "job", "hold", "error", "ce01", "a.b", "a", "b", "1", "1.0", "12,5", "x_y", "_", "don't"],
    *["Größe", "ÉTÉ", "été", "Ошибка", "日本", "カタ", "🔥"],
    *["/var/log", "123[4]", "a*b", "?", "\\", '"', "|", "=hold", "OR"],
]
JOINTS = [" ", " ", " ", ".", ":", "-", "", "\n", "\0"]
TIMES = [NINE_MS + step for step in (0, 1, 999, 1000, 59_999, 60_000, 54_000_000, 30 * 86_400_000, -12 * 86_400_000)]
DATASETS = ["htcondor.userlog", "lsf.job"]
TEXTS = ["message", "hold.reason", "job.command"]
KEYWORDS = ["job.id", "event.action", "hold.signature", "user.name", "log.file.path", "log.file.fingerprint"]
NUMBERS = {
    "job.cores": [-1, 0, 1, 8, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)],
    "log.offset": [0, 1, 2, 2**40],
    "job.cpu_seconds": [-2.5, 0, 0.1, 1, 1.0, 1e18],
    "yarn.queue.usage.custom.gpu": [0, 0.1, 4, 2**24 + 1],
}


def text(chance):
    return "".join(chance.choice(WORDS) + chance.choice(JOINTS) for _ in range(chance.randrange(4))) + chance.choice(
        WORDS
    )


def value(chance):
    """Mostly one of few, so that queries hit; sometimes at one of the limits on length."""
    # Between these two numbers of emoji the servers differ: Elasticsearch 8.19 counts each as one, the others as two.
    long = ["j" * 63, "j" * 64, "j" * 65, "j" * 300, "job " * 2047 + "job", "job " * 2048, "🔥" * 4095, "🔥" * 8192, ""]
    return chance.choices([chance.choice(WORDS), text(chance), chance.choice(long)], [12, 6, 1])[0]


def random_document(chance, id):
    fields = {name: value(chance) if chance.random() < 0.3 else text(chance) for name in TEXTS}
    fields |= {name: value(chance) for name in KEYWORDS}
    fields |= {name: chance.choice(numbers) for name, numbers in NUMBERS.items()}
    fields["job.exec_hosts"] = [value(chance) for _ in range(chance.randrange(4))]
    fields["yarn.queue.leaf"] = chance.random() < 0.5
    fields["job.start_time"] = iso(chance.choice(TIMES))
    kept = {name: field for name, field in fields.items() if chance.random() < 0.6}
    return document(id, {**kept, "event.dataset": chance.choice(DATASETS)}, at=chance.choice(TIMES))


def phrase(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def pattern(chance):
    parts = [character if character.isalnum() else f"\\{character}" for character in value(chance)[:12]]
    for _ in range(chance.randint(1, 2)):
        at = chance.randint(0, len(parts))
        parts[at : at + chance.choice([0, 1, 1, 20])] = chance.choice("**?")
    return "".join(parts)


def comparison(chance, values):
    one, other = chance.choice(values), chance.choice([*values, "*"])
    return chance.choice(
        [
            f"{one}",
            f"{chance.choice(['<', '<=', '>', '>='])}{one}",
            f"{chance.choice('[{')}{other} TO {one}{chance.choice(']}')}",
        ]
    )


def clause(chance):
    keyword = chance.choice([*KEYWORDS, "job.exec_hosts", "hold.reason.keyword"])
    words = chance.choice(["", "", "", *(f"{name}:" for name in TEXTS)])
    number = chance.choice(list(NUMBERS))
    dates = [*(iso(at)[:length] for at in TIMES for length in (10, 16, 19, 24)), "now-24h"]
    return chance.choice(
        [
            words + phrase(chance.choice(WORDS)),
            words + phrase(text(chance)),
            words + pattern(chance),
            f"{keyword}:{phrase(value(chance))}",
            f"{keyword}:{pattern(chance)}",
            f"{keyword}:{comparison(chance, [phrase(word) for word in WORDS])}",
            f"{number}:{comparison(chance, NUMBERS[number])}",
            f"{chance.choice(['@timestamp', 'job.start_time'])}:{comparison(chance, dates)}",
            f"yarn.queue.leaf:{chance.choice(['true', 'false'])}",
            f"event.dataset:{chance.choice([*DATASETS, 'l*'])}",
            f"_exists_:{chance.choice([keyword, number, *TEXTS, 'yarn.queue.leaf'])}",
        ]
    )


def random_query(chance, depth=0):
    roll = chance.random()
    if roll < 0.4 + depth * 0.2:
        return clause(chance)
    if roll > 0.85:
        return f"NOT {random_query(chance, depth + 1)}"
    parts = [random_query(chance, depth + 1) for _ in range(chance.randint(2, 3))]
    return f"({chance.choice([' ', ' OR ', ' OR ', ' AND NOT ']).join(parts)})"


def assert_alike(embedded, server, seed, queries):
    chance = random.Random(seed)
    documents = [random_document(chance, f"d{number}") for number in range(300)]
    places = ("@timestamp", "event.dataset")
    changes = [write_of(one, "delete") for one in documents[:30]]
    for old in documents[30:60]:
        changes.append(
            write_of(random_document(chance, old["event.id"]) | {name: old[name] for name in places}, "index")
        )
    for store in (embedded, server):
        fill(store, documents)
        apply(store, changes)
    telling = 0
    for _ in range(queries):
        typed = random_query(chance)
        try:
            asked = query(typed)
        except UsageError:  # such as punctuation with no word
            continue
        found = hits(embedded, asked)
        assert found == hits(server, asked), typed
        telling += 0 < len(found) < 270
    assert telling > queries / 2


@pytest.mark.parametrize(("kind", "seed"), [("embedded", 1), ("blocks", 2)])
def test_both_stores_answer_random_queries_alike(new_store, server_url, kind, seed):
    with new_store(kind) as embedded, new_store(server_url) as server:
        assert_alike(embedded, server, seed, queries=200)
