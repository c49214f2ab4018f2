"""lib/millrace.h through ctypes, with handles that free themselves and waits that Ctrl-C can end."""

import atexit
import ctypes
import json
import logging
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from functools import cache

from . import _native
from ._errors import MillraceError
from ._progress import log
from ._records import Result

SLICE_MS = 100  # Python handles a signal only between calls
ERROR_BYTES = 1024
LEVELS = {1: logging.INFO, 2: logging.WARNING, 3: logging.ERROR}

Logger = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)

SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "millrace_set_logger": (None, [Logger, c_void_p]),
    "millrace_open": (c_void_p, [c_char_p, POINTER(c_char_p), c_char_p, c_size_t]),
    "millrace_close": (None, [c_void_p]),
    "millrace_submit": (c_void_p, [c_void_p, c_char_p, c_size_t, c_char_p]),
    "millrace_job_result": (c_char_p, [c_void_p, c_int]),
    "millrace_job_text": (c_void_p, [c_void_p, c_int, POINTER(c_size_t)]),
    "millrace_job_free": (None, [c_void_p]),
}


class _Log:
    latest = ""
    thread: int | None = None  # the one that is in the logger


def _pass_log_on(_context: int | None, level: int, message: bytes) -> None:
    _Log.thread = threading.get_ident()
    try:
        _Log.latest = message.decode()
        log.log(LEVELS.get(level, logging.DEBUG), "%s", _Log.latest)
    finally:
        _Log.thread = None


LOGGER = Logger(_pass_log_on)  # kept, since the library holds no reference


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(_native.locate(*_native.LIBRARY))
    except OSError as error:
        raise MillraceError(
            f"{error}: install the package again, or name the library in MILLRACE_LIB"
        ) from None
    for name, (returned, arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = returned, arguments
    library.millrace_set_logger(LOGGER, None)
    atexit.register(library.millrace_set_logger, Logger(), None)
    return library


def _close(pointer: int, pid: int) -> None:
    if os.getpid() != pid:
        return
    if _Log.thread == threading.get_ident():  # garbage is collected on any thread, even the model's own
        threading.Thread(target=_close, args=(pointer, pid)).start()
    else:
        _library().millrace_close(pointer)


def _check_not_forked(pid: int) -> None:
    if os.getpid() != pid:
        raise MillraceError("the model's threads did not survive a fork: load it in the process that uses it")


class ModelHandle:
    def __init__(self, model: bytes, settings: Sequence[bytes]) -> None:
        if any(b"\0" in text for text in (model, *settings)):
            raise ValueError("a model's name or setting cannot hold a NUL")
        error = ctypes.create_string_buffer(ERROR_BYTES)
        listed = (c_char_p * (len(settings) + 1))(*settings)
        self._pointer = _library().millrace_open(model, listed, error, ERROR_BYTES)
        if not self._pointer:
            raise MillraceError(error.value.decode())
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._finalizer = weakref.finalize(self, _close, self._pointer, self._pid)

    def submit(self, job: bytes, name: str) -> "JobHandle":
        _check_not_forked(self._pid)
        with self._lock:
            if not self._finalizer.alive:
                raise MillraceError("the model is closed")
            return JobHandle(self, _library().millrace_submit(self._pointer, job, len(job), name.encode()))

    def close(self) -> None:
        if os.getpid() == self._pid:
            with self._lock:
                self._finalizer()


def open_model(model: bytes, settings: Sequence[bytes], show: Callable[[str], None]) -> ModelHandle:
    """Calls `show` with the log's latest line while it waits. After Ctrl-C, the loading ends by itself."""
    opened: Future[ModelHandle] = Future()

    def load() -> None:
        try:
            opened.set_result(ModelHandle(model, settings))
        except Exception as error:
            opened.set_exception(error)

    _Log.latest = ""
    threading.Thread(target=load, name="millrace-load", daemon=True).start()
    while not wait([opened], SLICE_MS / 1000).done:
        show(_Log.latest)
    return opened.result()


class JobHandle:
    """Another thread may free it while one waits."""

    def __init__(self, model: ModelHandle, pointer: int) -> None:
        self._model = model  # which must not be collected while the job runs
        self._pointer = pointer
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._is_freed = False
        self._finalizer = weakref.finalize(self, _library().millrace_job_free, pointer)
        self._finalizer.atexit = False  # a daemon thread may still be waiting for it

    def _checked(self) -> int:
        _check_not_forked(self._pid)
        if self._is_freed:
            raise MillraceError("the stream was closed before its job finished")
        return self._pointer

    def poll(self, timeout_ms: int) -> Result | None:
        with self._lock:
            text = _library().millrace_job_result(self._checked(), timeout_ms)
        return json.loads(text) if text else None

    def result(self) -> Result:
        while (result := self.poll(SLICE_MS)) is None:
            pass
        return result

    def text(self) -> str:
        """The next piece, or nothing at the end."""
        size = c_size_t()
        while True:
            with self._lock:
                if piece := _library().millrace_job_text(self._checked(), SLICE_MS, size):
                    return ctypes.string_at(piece, size.value).decode()

    def free(self) -> None:
        self._is_freed = True
        with self._lock:
            self._finalizer()
