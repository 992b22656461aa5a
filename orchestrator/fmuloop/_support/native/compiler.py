"""Turn a Numba function into object code that needs neither Python nor Numba to run."""

from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from fmuloop._support.native.loader import ENTRY, IMPORTS_MARK, target_machine

_RUNTIME = Path(__file__).with_name("runtime.ll")


class NotRelocatableError(Exception):
    """The code holds an address that means nothing in another process, so it cannot be kept."""


class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Gathers compiled functions for `emit_entry`, without making machine code that nothing would call."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def emit_entry(compiled: Any, *, generic_cpu: bool) -> bytes:
    """Object code with one C function, `int32 entry(arguments...)`, which gives 0 unless it raises.

    `compiled` is a result of Numba's compiler. The function's own value is dropped.
    """
    if compiled.library.has_dynamic_globals:
        raise NotRelocatableError("it uses a ctypes function, or a constant array of over a megabyte")
    module = llvm.parse_assembly(str(_entry_module(compiled)))
    module.link_in(llvm.parse_assembly(compiled.library.get_llvm_str()))
    _link_runtime(module)
    machine = target_machine(generic_cpu=generic_cpu)
    _optimise(module, machine, ENTRY)
    _list_imports(module)
    return bytes(machine.emit_object(module))


def isolated(compiled: Any, name: str) -> str:
    """Optimised LLVM assembly in which the compiled function has this name and all others are private."""
    compiled.library.finalize()
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    module.get_function(compiled.fndesc.llvm_func_name).name = name
    _link_runtime(module)
    _optimise(module, target_machine(generic_cpu=True), name)
    return str(module)


def _entry_module(compiled: Any) -> Any:
    context, described = compiled.target_context, compiled.fndesc
    module = context.create_module(ENTRY)
    callee_type = context.call_conv.get_function_type(described.restype, described.argtypes)
    callee = ir.Function(module, callee_type, described.llvm_func_name)
    status_type = ir.IntType(32)
    argument_types = [context.get_value_type(argument) for argument in described.argtypes]
    entry = ir.Function(module, ir.FunctionType(status_type, argument_types), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    status, _ = context.call_conv.call_function(
        builder, callee, described.restype, described.argtypes, entry.args
    )
    builder.ret(builder.zext(status.is_error, status_type))
    return module


def _link_runtime(module: Any) -> None:
    """Put our definitions in the place of Numba's runtime, which lives in its extension modules."""
    runtime = llvm.parse_assembly(_RUNTIME.read_text())
    runtime.triple, runtime.data_layout = module.triple, module.data_layout
    module.link_in(runtime)


def _optimise(module: Any, machine: Any, entry: str) -> None:
    # LLVM then removes all that the entry does not reach, including Numba's Python wrappers.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != entry:
            symbol.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    module.verify()


def _list_imports(module: Any) -> None:
    """Write the names of the outside symbols into the code itself, for `loader.imported_symbols`."""
    names = [
        symbol.name
        for symbol in (*module.functions, *module.global_variables)
        if symbol.is_declaration and not symbol.name.startswith("llvm.")
    ]
    text = bytearray(IMPORTS_MARK + " ".join(names).encode() + b"\0")
    listing = ir.Module()
    listing.triple, listing.data_layout = module.triple, module.data_layout
    text_type = ir.ArrayType(ir.IntType(8), len(text))
    constant = ir.GlobalVariable(listing, text_type, "entry_imports")
    constant.global_constant, constant.initializer = True, ir.Constant(text_type, text)
    module.link_in(llvm.parse_assembly(str(listing)))
