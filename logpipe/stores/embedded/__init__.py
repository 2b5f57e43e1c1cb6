"""The embedded store: SQLite with full-text search, for a machine with no server."""
