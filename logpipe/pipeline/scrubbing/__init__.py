"""`scrub`: takes the secrets out of what was stored before logpipe knew them. No id changes."""
