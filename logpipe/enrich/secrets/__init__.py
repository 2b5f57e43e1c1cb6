"""Finds where the secrets are in a text. `logpipe.enrich.redaction` takes them out.

No pattern here looks at a stretch of text more than a bounded number of times, so the time is linear in the text.
"""
