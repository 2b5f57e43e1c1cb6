"""`make test` samples long sweeps and shrinks huge files. LOGPIPE_TEST_THOROUGH=1, as in CI, runs them in full."""

import os

IS_THOROUGH = bool(os.environ.get("LOGPIPE_TEST_THOROUGH"))


def sampled(cases, one_in):
    """An even sample of a sequence of like cases."""
    return cases if IS_THOROUGH else cases[::one_in]


def cuts_in(data, one_in):
    """Offsets to cut `data` at: a sample of all, and those around a line end or within a character."""
    notable = (at for at in range(len(data)) if b"\n" in data[max(at - 1, 0) : at + 1] or data[at] & 0xC0 == 0x80)
    return sorted({*sampled(range(len(data)), one_in), *notable, len(data)})
