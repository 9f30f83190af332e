"""Asks a compiler, in a worker, for the signatures of a file's kernels."""

import sys
from dataclasses import replace

from runner.backends.spec import DeviceInfo
from runner.errors import RunError, UsageError, suggest
from runner.kernel_source.device_code import CUDA
from runner.kernel_source.pieces import Written
from runner.measuring.host.devices import choose, list_devices
from runner.measuring.host.process import Worker, WorkerLost
from runner.measuring.records.requests import Describe, Reply
from runner.planning.cells.schema import FIELDS
from runner.programs.cuda_program import CudaProgram
from runner.programs.sources import source_of
from runner.settings.arguments.base import Signature
from runner.settings.inputs.files import StoredFiles
from runner.settings.keys.reading import to_plain
from runner.settings.schema import Device, Kernel

REMEDY = "If it needs macros or headers, add -D NAME=VALUE, -I DIR or --header FILE."


def signatures_in(kernel: Kernel, inputs: StoredFiles, match: str | None) -> list[Signature]:
    """That of the kernel's entry, or all if it has none."""
    try:
        with Worker({}) as worker:
            if kernel.source.endswith(CUDA):
                return _of_cuda(worker, kernel, inputs)
            return _of_opencl(worker, kernel, inputs, match)
    except WorkerLost as lost:
        raise RunError(str(lost)) from None


def _ask(worker: Worker, backend: str, slot: str, kernel: Kernel, inputs: StoredFiles) -> Reply:
    sources = {name: bytes(content) for name, content in inputs.items()}
    return worker.ask(Describe(backend, slot, to_plain(kernel), sources))


def _chosen(kernel: Kernel, names: list[str], kernel_word: str) -> list[str]:
    """A template's arguments, and the namespace of a name that no other has, may be left out."""
    if not names:
        raise UsageError(f"{kernel.file} has no kernel. Name a file that has a `{kernel_word}`.")
    if not (wanted := kernel.entry.partition("<")[0]):
        return names
    if not (named := [name for name in names if f"::{name}".endswith(f"::{wanted}")]):
        problem = f"{kernel.file} has no kernel {wanted}. {suggest(wanted, names)}"
        raise UsageError(f"--entry: {problem}")
    return [wanted] if wanted in named else named


def _of_opencl(
    worker: Worker, kernel: Kernel, inputs: StoredFiles, match: str | None
) -> list[Signature]:
    backend = FIELDS["backend"].default
    listing = list_devices(backend, {})
    if not (devices := choose(listing.devices, Device(match=match))):
        raise RunError(listing.reason or f"no device matches {match}. See `launchlab devices`.")
    return built_on(worker, devices[0], kernel, inputs)


def built_on(
    worker: Worker, device: DeviceInfo, kernel: Kernel, inputs: StoredFiles
) -> list[Signature]:
    """As `signatures_in`, for OpenCL C."""
    reply = _ask(worker, FIELDS["backend"].default, device.device_slot, kernel, inputs)
    if reply.status != "ok":
        raise UsageError(f"{reply.reason}\n{REMEDY}")
    built = {signature.entry: signature for signature in reply.signatures}
    in_order = dict.fromkeys([*source_of(kernel, inputs).kernels, *built])
    names = _chosen(kernel, [name for name in in_order if name in built], "kernel void")
    return [built[name] for name in names]


def _of_cuda(worker: Worker, kernel: Kernel, inputs: StoredFiles) -> list[Signature]:
    """One by one, since a template has a signature only as an instance."""
    program = CudaProgram(kernel.build.applied_to(bytes(inputs[kernel.source]).decode()))
    preprocessed = Written(source_of(kernel, inputs).words.text())
    kernels = {each.name: each for each in program.kernels(preprocessed)}
    signatures, problems = [], {}
    for name in _chosen(kernel, list(kernels), "__global__ void"):
        entry = name + "".join(kernel.entry.partition("<")[1:])
        entry = entry if "<" in entry else kernels[name].entry
        if obstacle := program.obstacle(kernels[name]):
            problems[name] = f"{obstacle}. Give the kernel plain buffers."
        elif (reply := _ask(worker, "cuda", "", replace(kernel, entry=entry), inputs)).signatures:
            signatures.append(program.signature(kernels[name], reply.signatures[0]))
        elif reply.status == "unsupported":
            raise RunError(str(reply.reason))
        else:
            other = f"For another instance than {entry}, add --entry '{name}<...>'. "
            problems[name] = f"{reply.reason}\n{other if '<' in entry else ''}{REMEDY}"
    if not signatures:
        raise UsageError(next(iter(problems.values())))
    for name, problem in problems.items():
        print(f"note: {name} is left out: {problem}", file=sys.stderr)
    return signatures
