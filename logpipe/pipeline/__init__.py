"""Joins sources, parsers, enrichment and delivery into the commands `run`, `ingest` and `parse`."""
