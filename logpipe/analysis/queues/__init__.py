"""Why work waits, by the latest snapshot of each schedd and cluster."""
