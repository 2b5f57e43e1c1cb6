import pytest
from hypothesis import given
from hypothesis import strategies as st

from logpipe.stores import words
from logpipe.stores.embedded import blocks, terms
from tests.support.servers import call

MARKS = ".:',;_"
RUNS = st.builds(lambda piece, count: piece * count, st.sampled_from(["a", "1", "_", "a."]), st.integers(120, 260))
ASCII = st.lists(st.sampled_from([*'aZ19 "-|=\0', *MARKS]) | st.characters(codec="ascii") | RUNS, max_size=25).map(
    "".join
)
PIECES = [
    *"a1 -éÉßİΣσςжЖ日本のカー한글٣ก’·，\u0301\u00ad\u00a0\ufffd→✓",  # noqa: RUF001
    *MARKS,
    *["🔥", "👍🏽", "👩\u200d💻", "🇨🇭", "⚠\ufe0f", "✅", "©"],
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(123.0) Job HELD.", "123.0 job held"),
        ("ce01.north.example.org:9619", "ce01 north.example.org 9619"),
        ("SECMAN:2007:Failed AUTH:failed", "secman 2007 failed auth:failed"),
        ("/var/log/x-1.log <10.0.0.1:9618>", "var log x 1 log 10.0.0.1 9618"),
        ("TERM_MEMLIMIT __ _a don't 1,000 a,b", "term_memlimit _a don't 1,000 a b"),
        ("Größe İ ΟΔΟΣ Ошибка", "größe i οδοσ ошибка"),
        ("日本のカタカナ ok🔥", "日 本 の カタカナ ok 🔥"),
        ("a" * 256, "a" * 255 + " a"),
    ],
)
def test_text_is_split_at_word_boundaries_and_lowered(text, expected):
    assert words.split(text) == expected.split()


@given(text=ASCII | st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_a_server_finds_the_same_words(server_url, text):
    reply = call(server_url, "POST", "/_analyze", {"analyzer": "standard", "text": text})
    assert words.split(text) == [token["token"] for token in reply["tokens"]]


@given(st.lists(ASCII, min_size=1, max_size=3))
def test_the_short_cut_for_ascii_indexes_the_same_words(values):
    expected = [term for value in values for term in [*words.split(value), terms.GAP]]
    assert terms.of_columns(blocks.columns_of([{"job.exec_hosts": values}]))[0].split() == [*expected, terms.GAP]
    messages = terms.of_columns(blocks.columns_of([{"message": value} for value in ["é", *values]]))
    assert [term for each in messages[1:] for term in each.split()[:-1]] == expected


@pytest.mark.parametrize(
    ("piece", "count"), [("a", 3922), ("_", 0), ("a.", 7813), (".", 0), ("é", 3922), ("_\u0301", 0)]
)
def test_a_run_of_megabytes_is_split_without_going_over_it_again_and_again(piece, count):
    assert len(words.split(piece * 1_000_000)) == count
