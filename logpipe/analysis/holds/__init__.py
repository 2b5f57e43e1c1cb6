"""Distinct holds: each once, however many logs and snapshots show it."""
