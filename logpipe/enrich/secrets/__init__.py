"""Finds where the secrets are in a text. `logpipe.enrich.redaction` takes them out.

No pattern here looks at a stretch of text more than a bounded number of times, so the time is linear in the text.

A group that must not backtrack is written `(?>(?:...){0,9999})` or `(?>...)*+`, and never `(?:...)*+`: Python gets
that wrong before 3.11.5, and Debian 12 has 3.11.2. The bound limits the memory that the repeats take.
"""
