"""A numba pipeline that optimizes only the code that runs in kernels, to shorten the first call.

It overrides private methods of ``numba.core.codegen.CPUCodeLibrary``; review it when upgrading.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from scmend._utils.garbage_collection import pause_garbage_collection


class _KernelLibrary(JITCodeLibrary):
    """Leaves the wrapper that unboxes a kernel's Python arguments unoptimized."""

    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            # numba would also build a pass pipeline for each declaration.
            if module.name != "wrapper" and not function.is_declaration:
                pass_manager, pass_builder = self._codegen._function_pass_manager()
                pass_manager.run(function, pass_builder)


class _HelperLibrary(_KernelLibrary):
    """Has no machine code. Each kernel that calls the helper links its IR, and optimizes that."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = binding.Linkage.linkonce_odr
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = binding.Linkage.available_externally


class KernelCompiler(Compiler):
    """The ``pipeline_class`` of kernels and of their helpers."""

    def compile_extra(self, function: Any) -> Any:
        """Compile ``function`` into the library for its kind."""
        state = self.state
        library_class = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        with pause_garbage_collection():
            return super().compile_extra(function)
