"""launchlab new FILE.cl"""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from runner.cli.arguments import Parser
from runner.cli.starter import Starter
from runner.errors import BadKey, RunError, UsageError, suggest
from runner.measuring.host.devices import choose, list_devices
from runner.measuring.host.process import Worker, WorkerLost
from runner.measuring.records.requests import Describe
from runner.planning.cells.schema import FIELDS
from runner.programs.sources import source_of
from runner.settings.arguments.base import Signature
from runner.settings.inputs.files import CUDAS_SUFFIXES, SYCLS_SUFFIX, InputFiles, Located
from runner.settings.kernels import check_defines, header_folders
from runner.settings.keys.reading import to_plain
from runner.settings.schema import Device, Kernel


def main(words: list[str]) -> int:
    parser = Parser("launchlab new", description="Write a kernel's YAML file, from its signature.")
    parser.add_argument("file", type=Path, metavar="FILE.cl")
    parser.add_argument("--entry", metavar="NAME", help="one of several kernels; writes NAME.yaml")
    parser.add_argument(
        "-D", action="append", default=[], dest="defines", metavar="NAME=VALUE", help="a macro"
    )
    parser.add_argument(
        "-I", action="append", default=[], dest="folders", metavar="DIR", help="a folder of headers"
    )
    parser.add_argument("--device", metavar="TEXT", help="the device to ask, as device.match")
    given = parser.parse_args(words)
    file: Path = given.file
    if file.suffix.lower() in (".spv", ".yaml"):
        raise UsageError(f"{file} is not OpenCL C. Name the kernel's source.")
    if file.suffix.lower() in CUDAS_SUFFIXES:
        raise UsageError(f"{file} is not OpenCL C. Write its YAML by hand, as docs/cuda.md shows.")
    if not file.is_file():
        raise UsageError(f"there is no file {file}. Check the path.")
    target = file.parent / f"{given.entry or file.stem}.yaml"
    if os.path.lexists(target):
        raise UsageError(f"{target} is there already, and is left as it is. Move it away first.")
    kernel, source = _read(file, given.defines, given.folders)
    if kernel.source.endswith(SYCLS_SUFFIX):
        raise UsageError(f"{file} is not OpenCL C. Write its YAML by hand, as docs/sycl.md shows.")
    signatures = _ask(kernel, source, given.device)
    signature = _chosen(signatures, given.entry, file)
    others = [other.entry for other in signatures if other is not signature]
    text = Starter(kernel, signature, source_of(kernel, {kernel.source: source})).text(others)
    try:
        with target.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror}. Check its folder.") from None
    print(f"Wrote {target}. Fill in what its comments ask for, and run it with:\n")
    print("   ", shlex.join(["launchlab", *_words_for(target)]))
    return 0


def _read(file: Path, defines: list[str], folders: list[str]) -> tuple[Kernel, bytes]:
    """The kernel as its YAML file will start, and its source with the headers in place."""
    macros = {
        name: value if sign else "1" for name, sign, value in (d.partition("=") for d in defines)
    }
    options = " ".join(f'-I "{os.path.relpath(folder, file.parent)}"' for folder in folders)
    kernel = Kernel(file=file.name, options=options or None, defines=macros)
    files = InputFiles(notes=set())
    try:
        check_defines(kernel, "-D")
        searched = header_folders(kernel, "", lambda _, name: Located(file.parent / name, file))
        name = files.add_source(Located(file, None), searched, macros, "FILE.cl")
    except BadKey as error:
        raise UsageError(f"{error.key.replace('.defines.', ' ')}: {error.problem}") from None
    return replace(kernel, source=name), files.contents[name]


def _ask(kernel: Kernel, source: bytes, match: str | None) -> list[Signature]:
    backend = FIELDS["backend"].default
    listing = list_devices(backend, {})
    if not (devices := choose(listing.devices, Device(match=match))):
        raise RunError(listing.reason or f"no device matches {match}. See `launchlab devices`.")
    request = Describe(backend, devices[0].device_slot, to_plain(kernel), {kernel.source: source})
    try:
        with Worker({}) as worker:
            reply = worker.ask(request)
    except WorkerLost as lost:
        raise RunError(str(lost)) from None
    if reply.status != "ok":
        raise UsageError(
            f"{reply.reason}\nIf it needs macros or headers, add -D NAME=VALUE or -I DIR."
        )
    return reply.signatures


def _chosen(signatures: list[Signature], entry: str | None, file: Path) -> Signature:
    named = {signature.entry: signature for signature in signatures}
    if not named:
        raise UsageError(f"{file} has no kernel. Name a file that has a `kernel void`.")
    if entry and entry not in named:
        raise UsageError(f"--entry: {file} has no kernel {entry}. {suggest(entry, named)}")
    return named.get(entry or file.stem, signatures[0])


def _words_for(target: Path) -> list[str]:
    folder = target.resolve().parent
    if folder.name == "kernel" and re.fullmatch(r"[\w-]+", target.stem):
        return ["--config-dir", os.path.relpath(folder.parent), f"kernel={target.stem}"]
    path = os.path.join(os.curdir, target)  # noqa: PTH118  (Path would drop the ./)
    return ["kernel=" + path.replace(",", "\\,")]
