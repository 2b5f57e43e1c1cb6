"""`logpipe serve`: the report's sections as live pages, with search, and the commands' documents under /api."""
