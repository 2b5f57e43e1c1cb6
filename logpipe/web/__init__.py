"""One self-contained HTML page with the answers of all analyses."""
