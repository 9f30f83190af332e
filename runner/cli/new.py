"""launchlab new FILE"""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from runner.cli.arguments import Parser
from runner.cli.first_sequence import first_sequence
from runner.cli.starter import Starter
from runner.errors import BadKey, UsageError
from runner.kernel_source.device_code import CUDA
from runner.measuring.host.signatures import signatures_in
from runner.programs.sources import source_of
from runner.settings.inputs.files import SYCLS_SUFFIX, InputFiles, Located, StoredFiles
from runner.settings.kernels import COMPILED, check_defines, header_folders, header_of
from runner.settings.schema import Kernel

OPTION = re.compile(r"[\w-]+")
THERE_ALREADY = "{} is there already, and is left as it is."


def _parser() -> Parser:
    description = "Write a YAML file for each kernel of a source, and a first sequence for them."
    parser = Parser("launchlab new", description=description)
    parser.add_argument("file", type=Path, metavar="FILE", help="OpenCL C, or a .cu file")
    parser.add_argument("--entry", metavar="NAME", help="only this kernel; writes NAME.yaml")
    parser.add_argument(
        "-D", action="append", default=[], dest="defines", metavar="NAME=VALUE", help="a macro"
    )
    parser.add_argument(
        "-I", action="append", default=[], dest="folders", metavar="DIR", help="a folder of headers"
    )
    parser.add_argument("--header", type=Path, metavar="FILE", help="a file to read first")
    parser.add_argument("--device", metavar="TEXT", help="the device to ask, as device.match")
    return parser


def main(words: list[str]) -> int:
    given = _parser().parse_args(words)
    file: Path = given.file
    if file.suffix.lower() in (*COMPILED, ".yaml"):
        raise UsageError(f"{file} is neither OpenCL C nor CUDA C++. Name the kernel's source.")
    if not os.path.isfile(file):  # noqa: PTH113  (never raises)
        raise UsageError(f"there is no file {file}. Check the path.")
    kernel, inputs = _read(file, given)
    if kernel.source.endswith(SYCLS_SUFFIX):
        raise UsageError(f"{file} is SYCL. Write its YAML by hand, as docs/sycl.md shows.")
    source = source_of(kernel, inputs)
    is_alone = len(source.kernels) == 1 and not given.entry
    if is_alone:  # known before any compiler is asked
        _free([file.with_suffix(".yaml")])
    signatures = signatures_in(kernel, inputs, given.device)
    is_alone &= len(signatures) == 1
    names = [file.stem] if is_alone else _names([signature.entry for signature in signatures])
    starters = {n: Starter(kernel, s, source) for n, s in zip(names, signatures, strict=True)}
    texts = {file.with_name(f"{name}.yaml"): starter.text() for name, starter in starters.items()}
    targets = _free(texts)
    backend = ["backend=cuda"] if kernel.source.endswith(CUDA) else []
    commands = [[*_words_for(targets[0]), *backend]]
    # A file that was there may describe its buffers in any way.
    if len(texts) > 1 and targets == list(texts):
        sequence, option = _sequence_for(file)
        texts[sequence] = first_sequence(starters, names_files=sequence.parent == file.parent)
        if not os.path.lexists(sequence):
            targets.append(sequence)
            commands.append([*commands[0], "protocol=sequence", f"sequence={option}"])
    for target in texts:
        if target in targets:
            _write(target, texts[target])
        else:
            print(THERE_ALREADY.format(target))
    its, it = ("its", "it") if len(targets) == 1 else ("their", "them")
    listed = ", ".join(map(str, targets))
    print(f"Wrote {listed}. Fill in what {its} comments ask for, and run {it} with:\n")
    for command in commands:
        print("   ", shlex.join(["launchlab", *command]))
    return 0


def _read(file: Path, given: Namespace) -> tuple[Kernel, StoredFiles]:
    """The kernel as its YAML file will start, and its source with the headers in place."""
    pairs = (define.partition("=") for define in given.defines)
    macros = {name: value if sign else "1" for name, sign, value in pairs}
    options = " ".join(f'-I "{os.path.relpath(folder, file.parent)}"' for folder in given.folders)
    kernel = Kernel(
        file=file.name, entry=given.entry or "", options=options or None, defines=macros
    )
    files = InputFiles(notes=set())
    try:
        check_defines(kernel, "-D")
        header = given.header and str(given.header)
        header = header_of(replace(kernel, header=header), "", lambda _, n: Located(Path(n), None))
        searched = header_folders(kernel, "", lambda _, name: Located(file.parent / name, file))
        name = files.add_source(Located(file, None), searched, macros, "FILE", header)
    except BadKey as error:
        flag = error.key.replace(".defines.", " ").replace(".header", "--header")
        raise UsageError(f"{flag}: {error.problem}") from None
    written = os.path.relpath(header.path, file.parent) if header else None
    return replace(kernel, source=name, header=written), {name: files.contents[name]}


def _names(entries: list[str]) -> list[str]:
    """For their files. A namespace counts only where two kernels would have one name."""
    whole = [entry.partition("<")[0].split("::") for entry in entries]
    short = [parts[-1] for parts in whole]
    return [parts[-1] if short.count(parts[-1]) == 1 else "_".join(parts) for parts in whole]


def _free(targets: Iterable[Path]) -> list[Path]:
    """Those that are not there yet. There must be one."""
    if free := [target for target in targets if not os.path.lexists(target)]:
        return free
    raise UsageError(f"{THERE_ALREADY.format(next(iter(targets)))} Move it away first.")


def _write(target: Path, text: str) -> None:
    try:
        target.parent.mkdir(exist_ok=True)
        with target.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror}. Check its folder.") from None


def _config_folder(file: Path) -> Path | None:
    """The one in whose `kernel/` the file lies, if its name can be an option."""
    folder = file.parent.resolve()
    is_option = folder.name == "kernel" and OPTION.fullmatch(file.stem)
    return Path(os.path.relpath(folder.parent)) if is_option else None


def _sequence_for(file: Path) -> tuple[Path, str]:
    """Its file, and its name on the command line."""
    if folder := _config_folder(file):
        return folder / "sequence" / f"{file.stem}.yaml", file.stem
    target = file.with_name(f"{file.stem}.sequence.yaml")
    return target, _as_value(target)


def _words_for(target: Path) -> list[str]:
    if folder := _config_folder(target):
        return ["--config-dir", str(folder), f"kernel={target.stem}"]
    return [f"kernel={_as_value(target)}"]


def _as_value(target: Path) -> str:
    path = os.path.join(os.curdir, target)  # noqa: PTH118  (Path would drop the ./)
    return path.replace(",", "\\,")
