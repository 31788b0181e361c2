"""The compiled kernels: caching them on disk, loading them, and calling them from Python."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from typing import Any

from streamgda.atomic import replace_atomically
from streamgda.kernels.runtime import language

_KERNELS = Path(__file__).parents[1]
_ENTRY_MODULES = ("rows", "batches", "tiles", "tallies")
_FAILURE = -(2**63)
_FASTCALL = 0x80
_ENTRIES: dict[str, tuple[Callable[..., Any], int]] = {}
_addresses: dict[str, int] = {}
_loading = threading.Lock()


class _Exported:
    def __init__(self, function: Callable[..., Any], failure: int) -> None:
        self._name = f"streamgda_{function.__name__}"
        _ENTRIES[self._name] = language.kernel(function), failure

    def _address(self) -> int:
        return load_kernels()[self._name]


class Entry(_Exported):
    """A kernel that Python calls with arenas, address tables and whole numbers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, _FAILURE)
        self._signature = [ctypes.c_int64] * (1 + function.__code__.co_argcount)

    @functools.cached_property
    def _functions(self) -> list[Any]:
        kinds = ctypes.PYFUNCTYPE, ctypes.CFUNCTYPE
        return [kind(*self._signature)(self._address()) for kind in kinds]

    def __call__(self, *arguments: Any, release_gil: bool = False) -> int:
        words = [one if isinstance(one, int) else one.address for one in arguments]
        result: int = self._functions[release_gil](*words)
        if result == _FAILURE:
            raise IndexError(f"{self._name} went outside an array")
        return result


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Builtin(_Exported):
    """A kernel that CPython calls as a built-in function: with its owner, arguments and count."""

    def __init__(self, function: Callable[[int, int, int], int]) -> None:
        super().__init__(function, 0)

    @functools.cached_property
    def _definition(self) -> _MethodDefinition:
        return _MethodDefinition(self._name.encode(), self._address(), _FASTCALL, None)

    def bind(self, owner: object) -> Callable[..., Any]:
        bound: Callable[..., Any] = _new_builtin(ctypes.addressof(self._definition), owner, None)
        return bound


def load_kernels() -> dict[str, int]:
    """The address of each entry. The kernels are compiled unless a cache has them."""
    if not _addresses:
        for name in _ENTRY_MODULES:
            import_module(f"streamgda.kernels.{name}")
        # Ctrl-C reaches the main thread only, so it cannot leave Numba half set up.
        done: Future[None] = Future()
        threading.Thread(target=_load_once, args=[done], daemon=True).start()
        done.result()
    return _addresses


def _load_once(done: Future[None]) -> None:
    try:
        with _loading:
            _addresses.update(_addresses or _load())
        done.set_result(None)
    except BaseException as error:
        done.set_exception(error)


def _load() -> dict[str, int]:
    import llvmlite
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, bounds_checks = binding.get_process_triple(), bool(os.getenv("STREAMGDA_BOUNDS_CHECKS"))
    processor = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = "" if "NUMBA_CPU_NAME" in os.environ else binding.get_host_cpu_features().flatten()

    def machine() -> Any:
        target = binding.Target.from_triple(triple)
        return target.create_target_machine(processor, features, codemodel="jitdefault", jit=True)

    setting = triple, processor, features, llvmlite.__version__, sys.version, bounds_checks
    digest = hashlib.sha256(repr(setting).encode())
    for path in sorted([*_KERNELS.rglob("*.py"), _KERNELS.parent / "data" / "limits.py"]):
        digest.update(path.read_bytes())
    places = [folder / f"kernels-{digest.hexdigest()[:20]}.bin" for folder in _cache_folders()]
    code = next(filter(None, map(_read_cache, places)), None)
    if code is None:
        if sys.stderr and sys.stderr.isatty():
            print("streamgda: compiling the models, once for this installation", file=sys.stderr)
        from streamgda.kernels.runtime.compiler import compile_entries

        code = compile_entries(_ENTRIES, machine(), bounds_checks)
        any(_write_cache(place, code) for place in places)
    for function in language.EXTERNALS:
        pointer = ctypes.cast(ctypes.pythonapi[function.__name__], ctypes.c_void_p)
        binding.add_symbol(function.__name__, pointer.value)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    addresses = {name: engine.get_function_address(name) for name in _ENTRIES}
    engine.detach()  # models may be used until the very end of the process
    return addresses


def _cache_folders() -> Iterator[Path]:
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(named, "streamgda")
        return
    yield _KERNELS / "__pycache__"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamgda")


def _read_cache(path: Path) -> bytes | None:
    with contextlib.suppress(OSError, zlib.error):
        return zlib.decompress(path.read_bytes())  # whose checksum keeps damaged code from running
    return None


def _write_cache(path: Path, code: bytes) -> bool:
    with contextlib.suppress(OSError):  # a read-only or full folder only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as file:
            file.write(zlib.compress(code))
        return True
    return False
