"""Whether the agent works: `status`, `check`, heartbeats and metrics."""
