"""Changes an event between the parser and the spool: it removes secrets, and adds pseudonyms, a site and a cause."""
