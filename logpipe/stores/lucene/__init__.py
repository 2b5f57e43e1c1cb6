"""The query language: Lucene's syntax, checked against the schema. Import it late, since its libraries load slowly."""
