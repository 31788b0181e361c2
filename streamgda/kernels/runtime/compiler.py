"""From every kernel to one object file.

Left to itself, Numba optimises a function again in each of its callers, and in each entry. Here it
only translates each function, and LLVM optimises them all together, once.
"""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable, Mapping
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import codegen, compiler, cpu, registry
from numba.core.compiler_lock import global_compiler_lock

from streamgda.kernels.runtime import language, lowering
from streamgda.kernels.runtime.lowering import WORD, StructType

_TYPING, _TARGET = registry.cpu_target.typing_context, registry.cpu_target.target_context


class _Modules(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Collects what Numba emits, and leaves it unoptimised."""

    def add_llvm_module(self, module: Any) -> None:
        self._final_module.link_in(module)

    def linked(self) -> Any:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        return self._final_module


class _Translator:
    def __init__(self, bounds_checks: bool) -> None:
        self.modules = _Modules(_TARGET.codegen(), "streamgda")
        self.translate = functools.cache(self._translate)
        self._bounds_checks = bounds_checks

    def _translate(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.no_rewrites, flags.nrt, flags.error_model = True, False, "numpy"
        flags.boundscheck = self._bounds_checks
        flags.fastmath = cpu.FastMathOptions(language.KERNELS[function])
        return compiler.compile_extra(
            _TYPING, _TARGET, function, arguments, None, flags, {}, self.modules
        )

    def define(self, function: Callable[..., Any]) -> None:
        @lowering.define(function, lambda *arguments: self.translate(function, arguments).signature)
        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            described = self.translate(function, signature.args).fndesc
            return context.call_internal(builder, described, signature, values)

    def export(self, name: str, function: Callable[..., Any], failure: int) -> None:
        """Add a C function of words, which returns `failure` if an index is out of bounds."""
        *hints, _ = typing.get_type_hints(function).values()
        kinds = tuple(types.int64 if hint is int else StructType(hint) for hint in hints)
        found = self.translate(function, kinds)
        module = _TARGET.create_module(name)
        machine = ir.FunctionType(WORD, [_TARGET.get_value_type(kind) for kind in kinds])
        wrapper = ir.Function(module, machine, name)
        builder = ir.IRBuilder(wrapper.append_basic_block())
        status, result = _TARGET.call_internal_no_propagate(
            builder, found.fndesc, found.signature, wrapper.args
        )
        returned = found.signature.return_type
        nothing = returned == types.none
        result = WORD(0) if nothing else _TARGET.cast(builder, result, returned, types.int64)
        builder.ret(builder.select(status.is_error, WORD(failure), result))
        self.modules.add_ir_module(module)


def compile_entries(
    entries: Mapping[str, tuple[Callable[..., Any], int]], machine: Any, bounds_checks: bool
) -> bytes:
    """`entries` has each C name's kernel, and what it returns on failure."""
    with global_compiler_lock:
        translator = _translator(bounds_checks)
        _TYPING.refresh()
        _TARGET.refresh()
        for name, (function, failure) in entries.items():
            translator.export(name, function, failure)
        module = translator.modules.linked()
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration and symbol.name not in entries:
                symbol.linkage = "internal"
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = True
        tuning.loop_unrolling = tuning.loop_interleaving = False
        passes = binding.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))


@functools.cache
def _translator(bounds_checks: bool) -> _Translator:
    """Numba cannot unlearn a definition, so there is one translator for the process."""
    translator = _Translator(bounds_checks)
    lowering.define_all()
    for function in language.KERNELS:
        translator.define(function)
    return translator
