"""Kernel sources and data files, named by their hash, so that they can travel with the cells."""

import hashlib
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runner.errors import BadKey
from runner.kernel_source.words import without_comments
from runner.settings.inputs.data_files import read_data
from runner.settings.inputs.sources import MAX_INPUT_BYTES, SourceReader, pasted

SPIRV_MAGIC = b"\x03\x02\x23\x07"
CUDAS_SUFFIXES = (".cu", ".ptx")
SYCLS_SUFFIX = ".cpp"
CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".hpp", ".sycl")
USES_SYCL = re.compile(r"\bsycl\s*::|\bsycl\.hpp\b|\bSYCL_EXT_ONEAPI_")
STORED_NAME = re.compile(r"\b[0-9a-f]{32}\.(?:cl|cpp|cu|ptx|spv|npy)\b")


def stored_name(content: bytes, suffix: str) -> str:
    return hashlib.sha256(content).hexdigest()[:32] + suffix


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
StoredFiles = Mapping[str, bytes]  # contents by stored name


@dataclass(frozen=True)
class Data:
    """Numbers that were stored for a buffer."""

    name: str
    shape: tuple[int, ...]  # as they were given


class InputFiles:
    """The files that a plan's cells use, each read once."""

    def __init__(self, notes: set[str]) -> None:
        self.contents: dict[str, bytes] = {}
        # Both are sets that keep their order, of files with their stored names.
        self.sources_named: dict[tuple[Located, str], None] = {}
        self.data_named: dict[tuple[Located, str], None] = {}
        self._notes = notes
        self._sources: dict[str, str] = {}
        self._data: dict[tuple[Path, str], Data] = {}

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
            _check_file(file, key)
            if (suffix := file.path.suffix.lower()) == ".spv":
                self._sources[known] = self._add(_read_spirv(file.path, key), ".spv")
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
            _check_file(file, key)
            values = read_data(file.path, dtype, key)
            self._data[file.path, dtype] = self.add_data(values, dtype, key, str(file.path))
        self.data_named[file, self._data[file.path, dtype].name] = None
        return self._data[file.path, dtype]

    def add_data(self, values: Any, dtype: str, key: str, what: str = "the list") -> Data:
        given = np.ravel(values)
        if given.size == 0 or given.dtype.kind not in "biuf":
            raise BadKey(key, f"{what} does not hold {dtype} numbers. Fill it with only those.")
        with np.errstate(all="ignore"):
            array = given.astype(dtype)
        is_real = array.dtype.kind == "f"
        changed = np.isinf(array) != np.isinf(given) if is_real else array != given
        if changed.any():
            problem = f"{what} holds {given[changed.argmax()]}, which is no {dtype}"
            raise BadKey(key, f"{problem}. Change the data or the type.")
        stream = io.BytesIO()
        np.save(stream, array)
        return Data(self._add(stream.getvalue(), ".npy"), np.shape(values))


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


def _check_file(file: Located, key: str) -> None:
    path = file.path
    try:
        if not path.is_file():
            start = "the YAML file that names it" if file.named_in else "the working folder"
            raise BadKey(key, f"there is no file {path}. Give its path from {start}.")
        if path.stat().st_size > MAX_INPUT_BYTES:
            raise BadKey(key, f"{path} is past the limit of 64 MiB. Use a formula for large data.")
        path.open("rb").close()
    except OSError as error:
        raise BadKey(key, f"cannot open {path} ({error.strerror}). Check it.") from None


def _read_spirv(path: Path, key: str) -> bytes:
    content = path.read_bytes()
    if not content.startswith(SPIRV_MAGIC) or len(content) % 4:
        raise BadKey(key, f"{path} is not SPIR-V. Compile it again, or name the .cl file.")
    return content
