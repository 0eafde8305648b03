"""Child processes that run native code, so that its crashes and hangs become messages."""

import atexit
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Literal, ParamSpec, TypeVar

from gatescope.errors import DEFECTS, GatescopeError, HostError
from gatescope.util.progress import checkpoint

#: How long a child may stay silent. Work of many parts calls `still_working` between them.
TIMEOUT_SECONDS = 60.0
REPORT_SECONDS = 1.0
_WATCH_SECONDS = 0.5
_KILLS = (9, 15)  # SIGKILL and SIGTERM

P = ParamSpec("P")
T = TypeVar("T")

_Reply = tuple[Literal["working", "done", "failed"], Any]


class _KilledError(HostError):
    """Something outside ended the child, so the call may not be to blame."""


def child_environment() -> dict[str, str]:
    """With the import path as it is now, which a notebook may have extended."""
    folders = (entry for entry in map(str, sys.path) if Path(entry).is_absolute())
    with suppress(OSError):  # the working folder may be gone, and is otherwise kept off the path
        working = str(Path.cwd())
        folders = (entry for entry in folders if entry != working)
    stated = os.environ.get("PYTHONPATH", "")
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, (stated, *folders)))}


class _Child:
    """One process, which answers one request at a time."""

    def __init__(self) -> None:
        try:
            # -P keeps the working folder, which may hold a stranger's model files, off the path.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=child_environment() | {"OPENBLAS_NUM_THREADS": "1"},
            )
        except OSError as error:
            raise HostError(f"the runtime cannot be started: {error.strerror or error}") from error
        _widen(self.process.stdin, self.process.stdout)
        self._deadline, self._hung, self._stopped = math.inf, False, threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def exchange(self, request: bytes) -> Any:
        """The call's result. Raises what it raised."""
        requests, replies = self.process.stdin, self.process.stdout
        assert requests is not None
        assert replies is not None
        try:
            self._deadline = time.monotonic() + TIMEOUT_SECONDS
            requests.write(request)
            requests.flush()
            reply: _Reply
            while (reply := pickle.load(replies))[0] == "working":
                self._deadline = time.monotonic() + TIMEOUT_SECONDS
                checkpoint()
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise self._failure() from error
        except BaseException:
            self.stop()  # its reply would be mistaken for the next call's
            raise
        finally:
            self._deadline = math.inf
        if reply[0] == "failed":
            raise reply[1]
        return reply[1]

    def stop(self) -> None:
        self._stopped.set()
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                if pipe is not None:
                    pipe.close()

    def _failure(self) -> HostError:
        was_stopped = self._stopped.is_set()
        self.stop()
        if self._hung:
            return HostError(f"the runtime gave no answer in {TIMEOUT_SECONDS:g} s")
        status = self.process.returncode
        cause = signal.strsignal(-status) if status < 0 else "it exited"
        kind = _KilledError if -status in _KILLS and not was_stopped else HostError
        return kind(f"the runtime crashed ({cause}); it restarts on the next run")

    def _watch(self) -> None:
        while not self._stopped.wait(_WATCH_SECONDS):
            if time.monotonic() > self._deadline:
                self._hung = True
                self.process.kill()


def _widen(*pipes: IO[bytes] | None) -> None:
    """Through Linux's usual 64 kB, the two processes take turns many times for one tensor."""
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, pipes):
            with suppress(OSError):  # past the user's allowance
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)


class _Slot:
    """A place for one child, which is replaced when it has gone."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.child: _Child | None = None

    def running(self) -> _Child:
        if self.child is not None and self.child.process.poll() is not None:
            self.stop()
        self.child = self.child or _Child()
        return self.child

    def stop(self) -> None:
        child, self.child = self.child, None
        if child is not None:
            child.stop()


_SHARED = ""
_slots: defaultdict[str, _Slot] = defaultdict(_Slot, {_SHARED: _Slot()})
_lane = ContextVar("lane", default=_SHARED)


@contextmanager
def own_child(name: str) -> Iterator[None]:
    """Within this, on this thread, a call goes to a child of that name if the usual one is busy."""
    token = _lane.set(name)
    try:
        yield
    finally:
        _lane.reset(token)


def call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a module-level function in a child.

    The function may cache in its module, but must cope with finding that cache empty. If the
    child is killed from outside meanwhile, it is called once more. A child calls it itself.
    """
    if _replies is not None:
        try:
            return function(*args, **kwargs)
        except (GatescopeError, *DEFECTS):
            raise
        except Exception as error:
            raise _for_parent(error) from error
    request = pickle.dumps((function, args, kwargs), pickle.HIGHEST_PROTOCOL)
    slot = _slots[_SHARED]
    if not slot.lock.acquire(blocking=False):
        slot = _slots.setdefault(_lane.get(), _Slot())
        slot.lock.acquire()
    try:
        result: T = slot.running().exchange(request)
    except _KilledError:
        result = slot.running().exchange(request)
    finally:
        slot.lock.release()
    return result


def call_alone(function: Callable[[], object]) -> None:
    """Run a function in a child of its own, which then ends and gives back its memory."""
    slot = _slots[function.__name__]
    with slot.lock:
        try:
            slot.running().exchange(pickle.dumps((function, (), {})))
        finally:
            slot.stop()


def start() -> int:
    """Start the usual child ahead of its first use, and return its process id."""
    with (slot := _slots[_SHARED]).lock:
        return slot.running().process.pid


@atexit.register
def stop() -> None:
    """End the children. A call in progress fails; the next one starts a new child."""
    for slot in list(_slots.values()):
        slot.stop()


_replies: IO[bytes] | None = None  # in a child
_last_heard = 0.0


def still_working() -> None:
    """In a child: show that a long call is not hung, and let the parent cancel it."""
    if _replies is not None and time.monotonic() > _last_heard + REPORT_SECONDS:
        _send(("working", None))


def serve() -> None:
    """A child's life: answer pickled calls on standard input until it closes."""
    global _replies, _last_heard
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # runtimes print, which would break replies
    requests = os.fdopen(sys.stdin.fileno(), "rb")
    while requests.peek(1):
        _last_heard = time.monotonic()
        try:
            function, args, kwargs = pickle.load(requests)
            _send(("done", function(*args, **kwargs)))
        except Exception as error:
            _send(("failed", _for_parent(error)))


def _send(reply: _Reply) -> None:
    global _last_heard
    assert _replies is not None
    _replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
    _replies.flush()
    _last_heard = time.monotonic()


def _for_parent(error: Exception) -> Exception:
    """A native library's complaint becomes a `HostError`; a defect of ours stays what it is."""
    trace = "".join(traceback.format_exception(error))
    if not isinstance(error, (GatescopeError, *DEFECTS)):
        error = HostError(str(error).strip() or type(error).__name__)
    error.add_note(f"In the child process:\n{trace}")
    return error
