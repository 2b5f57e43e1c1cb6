"""The report and the console, which show the answers of all analyses on one set of templates."""
