"""`ingest --workers`: other processes read, parse, enrich and pack whole files.

A worker writes nothing. It hands each batch to the parent, which alone has the lock, the spool, the catalogue and the
store, and waits until the batch is committed. So a worker can end at any moment, and a full spool holds it up.
"""
