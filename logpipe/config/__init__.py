"""Settings. Flags win over `LOGPIPE_*` variables, which win over the TOML file."""
