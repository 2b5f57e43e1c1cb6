"""Follows one file, from its bytes to a committed batch of events.

A `Follower` holds the open file. `identify` finds its checkpoint by content, and the `ReaderContext` opens a
`FileCursor` there. The cursor parses the bytes into documents, which go into the `WriteBatch` with the new checkpoint.
"""
