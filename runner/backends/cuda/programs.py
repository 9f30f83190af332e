"""A source on a card: its module, and the kernels in it."""

import re
from typing import Any

from cuda.bindings import driver as cu

from runner.backends.cuda import compiler, launches, parameters, units
from runner.backends.cuda.calls import free_with
from runner.errors import KernelError, Unsupported
from runner.programs import signatures
from runner.settings.kernels import COMPILED_ENTRIES
from runner.settings.schema import Kernel

LOG_BYTES = 4096


class Program:
    """Its kernels are in one module, so that they share the source's variables."""

    def __init__(self, kernel: Kernel, source: bytes, architecture: str) -> None:
        """`architecture` is the card's, as in 90."""
        self.source, self.architecture = source, architecture
        self.unit = None if kernel.source.endswith(".ptx") else units.unit_of(kernel, source)
        self._module: Any = None
        self._functions: dict[str, Any] = {}
        self._demands: dict[str, parameters.Demands] = {}
        self.function(kernel)

    def function(self, kernel: Kernel) -> Any:
        if kernel.entry not in self._functions:
            self._functions[kernel.entry] = self._find(kernel)
        return self._functions[kernel.entry]

    def _find(self, kernel: Kernel) -> Any:
        image, symbol = self.source, kernel.entry
        if unit := self.unit:
            target = f"sm_{self.architecture}"
            image, (symbol,) = compiler.compile_entry(kernel, unit, target, [unit.name_of(kernel)])
        self._module = self._load(image, kernel) if self._module is None else self._module
        status, function = cu.cuModuleGetFunction(self._module, symbol.encode())
        if status and unit:  # a template's instance, which the first build did not make
            if unit.source.keeps_state:
                problem = f"{kernel.entry} would not share the variables of {kernel.file}"
                raise Unsupported(f"{problem}: instantiate it in that file")
            status, function = cu.cuModuleGetFunction(self._load(image, kernel), symbol.encode())
        if status:
            raise signatures.no_entry(
                kernel, re.findall(COMPILED_ENTRIES[".ptx"], self.source.decode())
            )
        return function

    def _load(self, image: bytes, kernel: Kernel) -> Any:
        log, options = bytearray(LOG_BYTES), cu.CUjit_option
        names = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        status, module = cu.cuModuleLoadDataEx(image + b"\0", len(names), names, [log, LOG_BYTES])
        if status:
            text = log.partition(b"\0")[0].decode(errors="replace")
            raise KernelError(f"{kernel.file} does not load: {status.name}\n{text}".strip())
        free_with(self, cu.cuModuleUnload, module)
        return module

    def check_signature(self, kernel: Kernel) -> None:
        function = self.function(kernel)
        if self.unit is None:
            launches.check_sizes(function, kernel)
            return
        if kernel.entry not in self._demands:
            target = f"compute_{self.architecture}"
            self._demands[kernel.entry] = parameters.demands_of(kernel, self.unit, target)
        parameters.check(kernel, self.unit, self._demands[kernel.entry])
