"""Starts the `logpipe` command as a fork of a process that has imported all of it, which saves most of a test's time.

A fork is a process like any other: it has its own variables, folder, streams, locks and signals, and leaves nothing
behind for the next one. The process that is forked is not pytest's, so no test's patches or open databases reach it.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

_LONGEST_REQUEST = 2**18
_MOST_FILES = 5


class Fork:
    """A running command, with the part of `subprocess.Popen`'s interface that tests use.

    `files` are the descriptors that it gets as 0, 1, 2 and so on. Those of its standard streams whose numbers are in
    `closed` are closed. `limits` is such as `{resource.RLIMIT_NOFILE: 48}`.
    """

    module = "logpipe.cli.main"
    """The module whose `main` is run."""

    def __init__(self, arguments, files, env, cwd=None, umask=None, limits=(), closed=()):
        self.args = list(map(str, arguments))
        self.returncode = None
        request = {"module": self.module, "arguments": self.args, "env": env, "cwd": cwd or Path.cwd()}
        request |= {"umask": umask, "limits": list(dict(limits).items()), "closed": closed}
        self._replies, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(_server()[0], [json.dumps(request, default=str).encode()], [theirs.fileno(), *files])
        self.pid = int(self._replies.recv(32))

    def poll(self, seconds=0):
        if self.returncode is None and select.select([self._replies], [], [], seconds)[0]:
            with self._replies:
                self.returncode = int(self._replies.recv(32))
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class ForkedWorker(Fork):
    """A worker of `ingest --workers`. It takes the arguments that the pool gives to `Popen`."""

    module = "logpipe.pipeline.workers.__main__"

    def __init__(self, _, env, pass_fds, **__):
        stdin, self._pipe = os.pipe()
        super().__init__([3], [stdin, 1, 2, *pass_fds], dict(env))
        os.close(stdin)

    def communicate(self):
        os.close(self._pipe)
        self.wait()


@cache
def _server():
    """The socket that takes requests, and the process behind it, which ends when the socket closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, stdout=subprocess.DEVNULL)
    atexit.register(lambda: (ours.close(), process.wait()))
    return ours, process


def _prepare():
    """Do once what every command would do, and what depends on none of its variables or files."""
    import typer.main
    import tzlocal  # noqa: F401

    import logpipe
    from logpipe.causes.rules import load_rules
    from logpipe.cli.main import app
    from logpipe.config.loading import load_config
    from logpipe.web.page import templates

    for module in pkgutil.walk_packages(logpipe.__path__, "logpipe."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    typer.main.get_command = cache(typer.main.get_command)
    for name, command in typer.main.get_command(app).commands.items():
        command.make_context(name, [], resilient_parsing=True)  # builds the checks of its flags
    for name in templates().list_templates(["html"]):
        templates().get_template(name)
    os.environ.clear()
    load_config()
    load_rules()
    gc.freeze()


def _serve():
    """Fork for each request, and reply with the fork's id, and later its status. Only a fork returns."""
    requests = socket.socket(fileno=os.dup(0))
    running = {}
    ended, wake = socket.socketpair()  # some builds of Python have no `pidfd_open`
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    while True:
        for ready in select.select([requests, ended], [], [])[0]:
            if ready is ended:
                ended.recv(4096)
                while running and (child := os.waitpid(-1, os.WNOHANG))[0]:
                    replies = running.pop(child[0])
                    os.write(replies, b"%d" % os.waitstatus_to_exitcode(child[1]))
                    os.close(replies)
                continue
            request, files, _, _ = socket.recv_fds(requests, _LONGEST_REQUEST, _MOST_FILES)
            if not request:
                for pid in running:
                    os.kill(pid, signal.SIGKILL)
                os._exit(0)
            replies, *streams = files
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for own in (requests, ended, wake):
                    own.close()
                return streams, json.loads(request)
            running[pid] = replies
            os.write(replies, b"%d" % pid)
            for stream in streams:
                os.close(stream)


def _take_over(streams, arguments, env, cwd, umask, limits, closed):
    """Make this fork what a new process would be."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.closerange(len(streams), os.sysconf("SC_OPEN_MAX"))
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    for number in closed:
        os.close(number)
        setattr(sys, ("stdin", "stdout", "stderr")[number], None)  # as Python does with a stream that it finds closed
    sys.argv = ["logpipe", *arguments]
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    for kind, most in limits:
        resource.setrlimit(kind, (most, most))
    if umask is not None:
        os.umask(umask)


if __name__ == "__main__":
    status = 1
    # This runs after all other handlers, and spares a fork the freeing of every module.
    atexit.register(lambda: (sys.stderr and sys.stderr.flush(), os._exit(status)))
    _prepare()
    streams, request = _serve()
    main = importlib.import_module(request.pop("module")).main
    _take_over(streams, **request)
    try:
        main()
        status = 0
    except SystemExit as ending:
        status = ending.code or 0
