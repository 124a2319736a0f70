"""Hot loops, written in Python and compiled by Numba.

Importing Numba costs more than a small job does. So a module of kernels is compiled once into an object file in the
user's cache folder, and later runs load that with llvmlite alone. Kernels take only integers and addresses, and
ctypes calls them without the GIL.
"""

import contextlib
import ctypes
import hashlib
import importlib.util
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import pyarrow as pa

from haulage.errors import HaulageError

_COMPILER = "haulage.machine_code.compiler"
_loading = threading.Lock()


class Kernels:
    """The kernels of one module, as attributes. Arrays and buffers among the arguments are passed by address."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._engine: Any = None

    def __getattr__(self, name: str) -> Callable[..., int]:
        with _loading:
            if self._engine is None:
                self._engine = _load(self._module)
            entry = self._engine.get_function_address(f"{self._module}.{name}")
        if not entry:
            raise AttributeError(name)
        function = ctypes.CFUNCTYPE(ctypes.c_int64)(entry)

        def call(*arguments: Any) -> int:
            return int(function(*[ctypes.c_int64(_address(argument)) for argument in arguments]))

        setattr(self, name, call)
        return call


def _address(argument: Any) -> int:
    if isinstance(argument, np.ndarray):
        return int(argument.ctypes.data)
    return int(argument.address if isinstance(argument, pa.Buffer) else argument or 0)


def target_machine() -> Any:
    import llvmlite.binding as llvm  # a job that calls no kernel does not load LLVM

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # No processor is named, so that a cache folder can be shared between machines.
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(opt=3, jit=True)


def _compile(module: str) -> bytes:
    """In a process of its own, since Numba would keep 200 MB for the rest of the run."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    done = subprocess.run(
        [sys.executable, "-P", "-m", _COMPILER, module], env=environment, capture_output=True, check=False
    )
    if done.returncode:
        raise HaulageError(f"Numba could not compile {module}: {done.stderr.decode(errors='replace')[-500:]}")
    return done.stdout


def _load(module: str) -> Any:
    import llvmlite.binding as llvm

    machine = target_machine()
    code = _cached(
        _cache_file(module, f"{llvm.llvm_version_info} {llvm.get_process_triple()}"), lambda: _compile(module)
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _cache_file(module: str, toolchain: str) -> Path:
    digest = hashlib.sha256(toolchain.encode())
    for name in (module, _COMPILER):
        spec = importlib.util.find_spec(name)
        assert spec and spec.origin
        digest.update(Path(spec.origin).read_bytes())
    return platformdirs.user_cache_path("haulage", appauthor=False) / f"{module}-{digest.hexdigest()[:16]}.o"


def _cached(file: Path, make: Callable[[], bytes]) -> bytes:
    with contextlib.suppress(OSError):
        stored = file.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    code = make()
    with contextlib.suppress(OSError):  # a read-only home only costs the compilation each time
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(hashlib.sha256(code).digest() + code)
        draft.replace(file)
    return code
