"""Compile the kernels with numba on first use, or run them as they are if numba does not work."""

from __future__ import annotations

import hashlib
import importlib
import os
import sys
import threading
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import (
    closure,
    cursor,
    cuts,
    json_text,
    layout,
    linking,
    masks,
    moving,
    records,
    repeats,
    rolls,
    states,
    tries,
    walk,
)

Array = NDArray[np.int32]
Kernel = Callable[..., int]

_MODULES = (records, rolls, closure, states, walk, tries, cuts, masks, json_text, repeats, cursor, moving, linking)


class Kernels:
    """The kernels that Python calls. Each takes int32 arrays and integers."""

    start: Kernel
    rehash: Kernel
    advance: Kernel
    roll_back: Kernel
    carry: Kernel
    fill: Kernel
    advance_briefly: Kernel
    fill_briefly: Kernel
    summarise_tokens: Kernel
    add_trie: Kernel
    link: Kernel
    branch_words: Kernel

    def __init__(self, functions: dict[str, Kernel], compiled: bool) -> None:
        self.compiled = compiled
        for name in Kernels.__annotations__:
            setattr(self, name, functions[name])
        if compiled and getattr(sys, "_is_gil_enabled", lambda: True)():
            # Its caller vouches for every argument, so numba's choosing by their types would be pure cost.
            dispatcher: Any = self.advance_briefly
            self.advance_briefly = dispatcher.get_overload(dispatcher.signatures[0])
        else:  # no GIL keeps other threads out for a whole call, so each call takes the guide's lock
            self.advance_briefly = self.fill_briefly = lambda *_: layout.MACHINE_BUSY


def _on_memoryviews(function: Kernel) -> Kernel:
    """A memoryview yields Python integers, which neither overflow nor cost what NumPy's scalars do."""

    def call(*arguments: Any) -> int:
        for argument in arguments:
            if isinstance(argument, np.ndarray) and (argument.dtype != np.int32 or argument.ndim != 1):
                raise TypeError("a kernel takes flat int32 arrays")
        return function(*(each.data if isinstance(each, np.ndarray) else each for each in arguments))

    return call


def interpreted() -> Kernels:
    """Return the kernels as plain Python."""
    return Kernels({f.__name__: _on_memoryviews(f) for module in _MODULES for f in module.KERNELS}, compiled=False)


def _stand_in_source(folder: str, digest: str) -> str | None:
    """Return a file for numba to take for the kernels' source, in the cache folder that the user has named.

    numba files its cache under the source's path and time. These are the same for every copy of the same kernels, so
    the cache outlives a new checkout, a reinstall and an image's rounding of times.
    """
    source = Path(folder, f"guiderail-{digest}", "kernels.py")
    try:
        if not source.exists() or source.stat().st_mtime != 0:
            source.parent.mkdir(parents=True, exist_ok=True)
            source.touch()
            os.utime(source, (0, 0))
    except OSError:
        return None
    return str(source.absolute())


def _compile(numba: Any, cache: bool) -> Kernels:
    # numba notices a change only in the cached function's own file, so its name carries a digest of them all.
    pointers = importlib.import_module(f"{__package__}.pointers")
    sources = b"".join(Path(str(module.__file__)).read_bytes() for module in (layout, pointers, *_MODULES))
    checked = b"with bounds checks" if numba.config.BOUNDSCHECK else b""
    digest = hashlib.sha256(sources + Path(__file__).read_bytes() + checked).hexdigest()[:12]
    source = _stand_in_source(numba.config.CACHE_DIR, digest) if cache and numba.config.CACHE_DIR else None
    array = numba.int32[::1]
    pointer = array if checked else pointers.Pointer()
    done: dict[str, Any] = {"fence": pointers.fence}
    for module in _MODULES:
        scope = {**vars(module), **done}
        for function in module.KERNELS:
            name = function.__name__
            code = function.__code__.replace(co_filename=source) if source else function.__code__
            clone = types.FunctionType(code, scope, name)
            clone.__qualname__ = f"{name}_{digest}"
            kinds = {"Words": array if name in Kernels.__annotations__ else pointer, "int": numba.int64}
            signature = numba.int64(*(kinds[kind] for arg, kind in function.__annotations__.items() if arg != "return"))
            # No kernel allocates, so reference counting (the runtime, `_nrt`) would be pure cost.
            options = {"cache": cache, "nogil": not name.endswith("_briefly"), "_nrt": False, "error_model": "numpy"}
            options.update(no_cpython_wrapper=name not in Kernels.__annotations__, no_cfunc_wrapper=True)
            scope[name] = done[name] = numba.njit(signature, **options)(clone)
    return Kernels(done, compiled=True)


def _load() -> Kernels:
    if os.environ.get("GUIDERAIL_NO_JIT") == "1":
        return interpreted()
    try:
        import numba

        if getattr(numba.config, "DISABLE_JIT", False):
            return interpreted()
        try:
            return _compile(numba, cache=True)
        except Exception as error:  # no writable directory, a full disk or a damaged cache file
            result = _compile(numba, cache=False)
            problem = f"numba cannot cache guiderail's kernels ({error}), so each process compiles them again"
            advice = "Set NUMBA_CACHE_DIR to a writable directory."
    except Exception as error:  # a numba that does not fit NumPy fails with SystemError, among others
        result = interpreted()
        problem = f"numba does not work here ({type(error).__name__}: {error})"
        advice = "guiderail gives the same masks without it, far more slowly."
    warnings.warn(f"{problem}. {advice}", RuntimeWarning, stacklevel=2)
    return result


_lock = threading.Lock()
_loaded: Kernels | None = None


def kernels() -> Kernels:
    """Return the kernels, compiling them or loading numba's cache on the first call."""
    global _loaded
    with _lock:
        if _loaded is None:
            _loaded = _load()
        return _loaded
