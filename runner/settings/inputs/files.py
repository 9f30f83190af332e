"""Kernel sources and data files, named by their hash, so that they can travel with the cells."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.errors import BadKey
from runner.kernel_source.words import without_comments
from runner.settings.inputs.arrays import Content, LargeFile, in_pieces, pieces_of, stored_form
from runner.settings.inputs.data_files import is_mapped, read_data
from runner.settings.inputs.sources import MAX_INPUT_BYTES, SourceReader, pasted

MAX_DATA_BYTES, MOST_HEADER_BYTES = 2**31, 4096
SPIRV_MAGIC = b"\x03\x02\x23\x07"
CUDAS_SUFFIXES = (".cu", ".ptx")
SYCLS_SUFFIX = ".cpp"
BINARYS_SUFFIX = ".clbin"  # of a program as one OpenCL driver has built it
CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".hpp", ".sycl")
USES_SYCL = re.compile(r"\bsycl\s*::|\bsycl\.hpp\b|\bSYCL_EXT_ONEAPI_")
STORED_NAME = re.compile(r"\b[0-9a-f]{32}\.(?:cl|clbin|cpp|cu|ptx|spv|npy)\b")


def stored_name(content: Content, suffix: str) -> str:
    digest = hashlib.sha256()
    for piece in pieces_of(content):
        digest.update(piece)
    return digest.hexdigest()[:32] + suffix


@dataclass(frozen=True)
class Located:
    """A path that a key names, and where a relative one was taken from."""

    path: Path
    named_in: Path | None  # None stands for the command line
    written: str = ""  # as the key has it


@dataclass(frozen=True)
class Original:
    """One of the user's own files, as someone who repeats the run elsewhere needs it."""

    path: str  # absolute
    size: int  # in bytes
    text: str | None  # None if it is binary or large; a source has its headers in place
    written: str | None = None  # how a key names it; None for a file of the config folder
    named_in: str | None = None  # the file that `written` starts from, if not the working folder


@dataclass(frozen=True)
class Recipe:
    """How someone repeats a run elsewhere. Its secrets are masked."""

    command: str
    script: str | None  # writes the files, and ends with the command; None if it needs no file
    instructions: str


Locate = Callable[[str, str], Located]  # a key's path, from the folder of the file that set the key
StoredFiles = Mapping[str, Content]  # contents by stored name


@dataclass(frozen=True)
class Data:
    """Numbers that were stored for a buffer."""

    name: str
    shape: tuple[int, ...]  # as they were given


class InputFiles:
    """The files that a plan's cells use, each read once."""

    def __init__(self, notes: set[str]) -> None:
        self.contents: dict[str, bytes] = {}
        self.large: dict[str, LargeFile] = {}
        # Both are sets that keep their order, of files with their stored names.
        self.sources_named: dict[tuple[Located, str], None] = {}
        self.data_named: dict[tuple[Located, str], None] = {}
        self.records_named: dict[Located, None] = {}  # which say what some of those are
        self._notes = notes
        self._sources: dict[str, str] = {}
        self._data: dict[tuple[Path, str], Data] = {}

    @property
    def stored(self) -> dict[str, Content]:
        return {**self.contents, **self.large}

    def _add(self, content: bytes, suffix: str) -> str:
        name = stored_name(content, suffix)
        self.contents[name] = content
        return name

    def add_source(
        self,
        file: Located,
        folders: Sequence[Path],
        defines: Mapping[str, str],
        key: str,
        header: Located | None = None,
    ) -> str:
        """The stored name. Headers are looked for beside the source, and then in `folders`."""
        headers = {name: text for name, text in defines.items() if text.startswith(('"', "<"))}
        known = repr((file.path, folders, headers, header))
        if known not in self._sources:
            if _size_of(file, key) > MAX_INPUT_BYTES:
                raise BadKey(
                    key, f"{file.path} is past the limit of 64 MiB. Keep data in a buffer."
                )
            if (suffix := file.path.suffix.lower()) == ".spv":
                self._sources[known] = self._add(_read_spirv(file.path, key), ".spv")
            elif suffix == BINARYS_SUFFIX:
                self._sources[known] = self._add(file.path.read_bytes(), suffix)
            else:
                reader = SourceReader(key, folders, headers)
                texts = {part: reader.read(part.path) for part in (header, file) if part}
                text = pasted([(part.path, text) for part, text in texts.items()])
                language = _language(suffix, text)
                for part, its_text in texts.items():  # a run is repeated from each by itself
                    self.sources_named[part, self._add(its_text.encode(), language)] = None
                self._sources[known] = self._add(text.encode(), language)
                # C++ has headers of its own.
                lost = (n for n in reader.unfound if language == ".cl" or not n.startswith("<"))
                self._notes.update(_unfound_note(file.path, name) for name in lost)
        if not header:
            self.sources_named[file, self._sources[known]] = None
        return self._sources[known]

    def add_data_file(self, file: Located, dtype: str, key: str) -> Data:
        if (file.path, dtype) not in self._data:
            self._data[file.path, dtype] = self._read_data_file(file, dtype, key)
        self.data_named[file, self._data[file.path, dtype].name] = None
        return self._data[file.path, dtype]

    def _read_data_file(self, file: Located, dtype: str, key: str) -> Data:
        path = file.path
        if _size_of(file, key) > MAX_DATA_BYTES + MOST_HEADER_BYTES:
            raise BadKey(key, f"{path} is past the limit of 2 GiB. Use a formula for larger data.")
        values = read_data(path, dtype, key)
        if not is_mapped(path):
            return self.add_data(values, dtype, key, str(path))
        _check_numbers(values, dtype, key, str(path))
        large = LargeFile(str(path.absolute()), dtype)
        self.large[name := stored_name(large, ".npy")] = large
        return Data(name, values.shape)

    def add_data(self, values: NDArray[Any], dtype: str, key: str, what: str = "the list") -> Data:
        _check_numbers(values, dtype, key, what)
        return Data(self._add(b"".join(stored_form(values, dtype)), ".npy"), values.shape)


def _check_numbers(values: NDArray[Any], dtype: str, key: str, what: str) -> None:
    if values.size == 0 or values.dtype.kind not in "biuf":
        raise BadKey(key, f"{what} does not hold {dtype} numbers. Fill it with only those.")
    for given in in_pieces(values) if values.dtype != dtype else ():
        with np.errstate(all="ignore"):
            array = given.astype(dtype)
        is_real = array.dtype.kind == "f"
        changed = np.isinf(array) != np.isinf(given) if is_real else array != given
        if changed.any():
            problem = f"{what} holds {given[changed.argmax()]}, which is no {dtype}"
            raise BadKey(key, f"{problem}. Change the data or the type.")


def _language(suffix: str, text: str) -> str:
    """As the ending of its stored name. People keep OpenCL C in files of any name, .cpp too."""
    if suffix in CPP_SUFFIXES and USES_SYCL.search(without_comments(text)):
        return SYCLS_SUFFIX
    return suffix if suffix in CUDAS_SUFFIXES else ".cl"


def _unfound_note(source: Path, name: str) -> str:
    problem, remedy = (
        "was not found",
        "If the kernel needs it, name its folder with -I in `options`",
    )
    if name.isidentifier():
        problem = "stands for no one header that was found,"
        remedy = "So `compare` will not see an edit to it. Write the header's name in the #include"
    return f"{source} includes {name}, which {problem} and is not stored with the run. {remedy}"


def _size_of(file: Located, key: str) -> int:
    """Refuses a file that cannot be read."""
    path = file.path
    try:
        if not path.is_file():
            start = "the YAML file that names it" if file.named_in else "the working folder"
            raise BadKey(key, f"there is no file {path}. Give its path from {start}.")
        path.open("rb").close()
        return path.stat().st_size
    except OSError as error:
        raise BadKey(key, f"cannot open {path} ({error.strerror}). Check it.") from None


def _read_spirv(path: Path, key: str) -> bytes:
    content = path.read_bytes()
    if not content.startswith(SPIRV_MAGIC) or len(content) % 4:
        raise BadKey(key, f"{path} is not SPIR-V. Compile it again, or name the .cl file.")
    return content
