"""Wakes the agent when a file changes. This only saves time, since the periodic scan finds every change too."""

import logging
import os
import threading
from collections.abc import Mapping

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch
from watchdog.utils import BaseThread

from logpipe.sources.discovery import describe, identity_at

log = logging.getLogger(__name__)

# Opening and closing are left out, or our own reads would wake us.
_KINDS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]
_MAX_CHANGED_PATHS = 10_000


class Watcher(events.FileSystemEventHandler):
    """Gathers the paths that change.

    Before Python 3.12, watchdog cannot walk folders that are nested a thousand deep. A tree that has such folders is
    watched only at its top, and if they appear later and end one of watchdog's threads, all watches are made anew.
    """

    def __init__(self) -> None:
        self._observer = Observer()
        self._watches: dict[tuple[str, bool], tuple[str, ObservedWatch | None]] = {}
        self._lock = threading.Lock()
        self._woken = threading.Event()
        self._changed: set[str] | None = set()
        self._is_broken = False
        self._other_hook, threading.excepthook = threading.excepthook, self._on_end_of_thread
        self._observer.start()

    def watch(self, folders: Mapping[str, bool]) -> None:
        """Call this at each scan, since a watch ends silently when its folder is replaced."""
        if self._is_broken:
            self._stop()
            self._observer, self._watches, self._is_broken = Observer(), {}, False
            self._observer.start()
            self._wake_for_everything()  # the other inputs have lost their watches too
        for folder, recursive in folders.items():
            if not (current := identity_at(folder)):
                continue
            watched, watch = self._watches.get((folder, recursive), (None, None))
            if watched != current or (watch and not self._is_alive(watch)):
                if watch:
                    self._observer.unschedule(watch)
                self._watches[folder, recursive] = current, self._schedule(folder, recursive)

    def wait(self, seconds: float) -> set[str] | None:
        """Return the paths that changed, as soon as there are any. None means that anything may have."""
        self._woken.wait(seconds)
        with self._lock:
            self._woken.clear()
            changed, self._changed = self._changed, set()
        return changed

    def close(self) -> None:
        self._stop()
        threading.excepthook = self._other_hook

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        with self._lock:
            if isinstance(event, events.EventsLostEvent) or len(self._changed or ()) > _MAX_CHANGED_PATHS:
                self._changed = None
            elif self._changed is not None:
                self._changed.add(os.fsdecode(event.dest_path or event.src_path))
            self._woken.set()

    def _stop(self) -> None:
        self._observer.stop()
        self._observer.join()

    def _on_end_of_thread(self, failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is RecursionError and isinstance(failure.thread, BaseThread):
            self._is_broken = True
            self._wake_for_everything()
        else:
            self._other_hook(failure)

    def _wake_for_everything(self) -> None:
        with self._lock:
            self._changed = None
            self._woken.set()

    def _is_alive(self, watch: ObservedWatch) -> bool:
        return any(emitter.watch == watch and emitter.is_alive() for emitter in self._observer.emitters)

    def _schedule(self, folder: str, recursive: bool) -> ObservedWatch | None:
        try:
            return self._observer.schedule(self, folder, recursive=recursive, event_filter=_KINDS)
        except RecursionError:  # the scan names the deep folder
            return self._schedule(folder, recursive=False)
        except OSError as error:
            log.warning("%s: cannot be watched (%s), so changes wait for the next scan", folder, describe(error))
            return None
