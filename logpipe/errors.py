"""Errors, named for whose problem they are. Each message is one line that says what to fix."""


class LogpipeError(Exception):
    """Shown to the operator as one line, never as a traceback."""

    exit_code = 1


class UsageError(LogpipeError):
    """A flag, a config key or a query is wrong."""

    exit_code = 2


class InputError(LogpipeError):
    """One file cannot be read. Other files go on."""


class DataDirError(LogpipeError):
    """The data directory is locked, full, damaged or from a newer release."""


class WorkerError(LogpipeError):
    """A worker of `ingest` has ended before its time."""


class StoreError(LogpipeError):
    """The store refused a request, and asking again will not help."""


class StoreUnavailableError(StoreError):
    """The store is down or overloaded. The same request may work in a moment."""


class StoreBlockedError(StoreUnavailableError):
    """The store needs an operator (credentials, a certificate, a full disk), so retries are slow."""
