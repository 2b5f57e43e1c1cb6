"""APEL's own `client.cfg` and `parser.cfg`, read as APEL reads them. Their database password is never kept."""
