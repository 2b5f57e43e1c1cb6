"""One job's story across all sources."""
