"""Leaves the host's part out of a .cu file, since NVRTC takes only device code.

What stays is as it was written, on the same lines. A file with no sign of a host stays whole,
and its functions and variables need no `__device__`.
"""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from runner.errors import KernelError, Unsupported
from runner.kernel_source.pieces import Kind, Piece, Span, Written
from runner.kernel_source.preprocessor import preprocess
from runner.kernel_source.words import lines_of

CUDA = ".cu"
ON_THE_DEVICE = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
# The host's headers bring a kernel some names too, which standard.cuh then adds.
IN_THEIR_PLACE = "#define LAUNCHLAB_HAD_HOST_CODE\n#include <stdint.h>\n#line 1\n"
# The toolkit's headers for the device, each with a word that shows a use for it.
DEVICE_HEADERS = {
    r"cuda_(fp\d+|bf16|tf32)\.h|cuComplex\.h|math_constants\.h": r".*",
    r"cuda_(pipeline|awbarrier)\w*\.h": r"nvcuda|__(pipeline|mbarrier)\w+",
    r"cooperative_groups\b.*": r"cooperative_groups",
    r"mma\.h": r"nvcuda|wmma",
    r"curand_kernel\.h": r"curand\w*",
    r"cub/.*": r"cub",
    r"cuda/.*": r"cuda",
}
IN_STD = re.compile(
    r"u?int(8|16|32|64|ptr)_t|size_t|ptrdiff_t|min|max|f?abs|sqrt|exp|log|pow|sin|cos|tanh?|atan2"
    r"|floor|ceil|fm(in|ax|a|od)|isnan|isinf"
)
LANGUAGE = re.compile(
    r"\W.*|\d.*|struct|class|union|enum|typedef|using|namespace|template|typename|public|private"
    r"|protected|static|inline|extern|const|constexpr|volatile|auto|void|bool|true|false|sizeof"
    r"|(un)?signed|u?(char|short|int|long|longlong)[1-4]?|(float|double)[1-4]?|std|alignas"
    r"|__align__|__restrict__|u?int(8|16|32|64)_t|size_t"
)
HOSTS_SIGN = re.compile(
    r"""\b(main|cuInit|fprintf|s?scanf|sn?printf|puts|fopen|fflush)\ \( | <<\ <
      | \bcuda(Malloc|Free|Mem|Device|Stream|Event|Error|[GS]et|Launch|Host|Func|Graph)
      | ^(include|pragma\ header)\ [<"]\ ?(?!c(math|stdio|stddef|stdint|float|assert)\b)
        (\w+\ ?[>"] | sys\ ?/ | thrust\ ?/ | (stdlib|string|time|unistd|omp|cublas\w*)\ ?\.)""",
    re.X | re.M,
)


@functools.lru_cache(maxsize=64)
def device_code(text: str) -> str:
    """`text` has the macros and the user's headers in place."""
    if not _has_host_code(text):
        return text
    written = Written(text)
    chooser = _Chooser(written)
    spans = [*chooser.left_out(), *_idle_includes(written, chooser.used, chooser.kept)]
    return IN_THEIR_PLACE + written.without(spans)


def filled_by_the_host(text: str) -> list[str]:
    """The device's variables into which its host code copies."""
    spaced = _spaced(text) if "cudaMemcpyToSymbol" in text else ""
    return list(dict.fromkeys(re.findall(r"cudaMemcpyToSymbol\w* \( (\w+)", spaced)))


def _spaced(text: str) -> str:
    return "\n".join(" ".join(filter(None, [n.directive, *n.words])) for n in lines_of(text))


def _has_host_code(text: str) -> bool:
    """A file may keep it behind an #if. Most have none, and are spared the preprocessor."""
    if not _shows_a_host(text):
        return False
    with contextlib.suppress(KernelError, Unsupported):
        text = preprocess(text, CUDA)
    return _shows_a_host(text)


def _shows_a_host(text: str) -> bool:
    spaced = _spaced(text)
    heads = re.split(r"[;{}]", spaced)
    has_function = any("__host__" in head and "__device__" not in head for head in heads)
    return has_function or bool(HOSTS_SIGN.search(spaced))


def _idle_includes(written: Written, used: set[str], kept: Collection[Span]) -> Iterator[Span]:
    """One inside a kernel or a struct is a part of that, so the compiler should miss it."""
    wanted = [
        header
        for header, word in DEVICE_HEADERS.items()
        if any(re.fullmatch(word, name) for name in used)
    ]
    for span, line in written.directives:
        name = "".join(line.words)[1:-1]
        if line.directive != "include" or any(start < span[0] < end for start, end in kept):
            continue
        if not any(re.fullmatch(header, name) for header in wanted):
            yield span


class _Chooser:
    """Keeps what is marked for the device, and the types and constants that this may need."""

    def __init__(self, written: Written) -> None:
        self.written = written
        hosts = [piece for piece in written.pieces if self._is_hosts(piece)]
        self.candidates = [piece for piece in written.pieces if not self._is_hosts(piece)]
        self.hosts_names = _names(hosts) - _names(self.candidates)
        self.kept: dict[Span, Piece] = {}
        self.used: set[str] = set()  # the words of those
        self.known = {name for piece in written.pieces for name in piece.scope}
        self.known |= {"nvcuda", "wmma", "cooperative_groups"} & set(written.words.read)
        count = -1
        while count < len(self.kept):
            count = len(self.kept)
            for piece in self.candidates:
                if piece.span not in self.kept and self._is_wanted(piece):
                    self.kept[piece.span] = piece
                    self.used.update(self._words(piece))
                    self.known |= piece.names

    def left_out(self) -> Iterator[Span]:
        for piece in self.written.pieces:
            parts = self._hosts_members(piece) if piece.span in self.kept else [piece]
            yield from (part.span for part in parts)

    def _is_marked(self, piece: Piece) -> bool:
        """A host function may hold a lambda for the device, so only its head counts."""
        words = piece.words if piece.kind is Kind.TYPE else piece.head
        return not ON_THE_DEVICE.isdisjoint(self.written.expanded(words))

    def _is_hosts(self, piece: Piece) -> bool:
        """By nvcc's rules, under which a kernel can use no other function or variable."""
        head = self.written.expanded(piece.head)
        if self._is_marked(piece) or "constexpr" in head:
            return False
        if piece.kind is Kind.VARIABLE:
            return "const" not in head or "dim3" in head or "*" in piece.head
        return piece.kind is Kind.FUNCTION

    def _hosts_members(self, piece: Piece) -> Iterator[Piece]:
        """Never one that takes room in an object, so that a struct keeps its layout."""
        for member in piece.members:
            if member.kind is Kind.FUNCTION:
                is_given = member.words[-2:-1] in (["default"], ["delete"])
                stays = is_given or "virtual" in member.head or self._may_be_macro(member, piece)
                goes = self._is_hosts(member) and not stays
            else:
                goes = "static" in member.head and _uses_library(member.words)
            yield from [member] if goes else self._hosts_members(member)

    def _may_be_macro(self, member: Piece, of: Piece) -> bool:
        """It may declare a field. That of a missing header shows only by having no type."""
        is_bare = len(member.head) == 1 and member.words[-1] == ";"
        return bool(
            member.names & self.written.bodies.keys() or (is_bare and member.names - of.names)
        )

    def _words(self, piece: Piece) -> set[str]:
        """Those that stay, and those of their macros."""
        gone = Counter(word for member in self._hosts_members(piece) for word in member.words)
        return set(self.written.expanded(Counter(piece.words) - gone))

    def _is_wanted(self, piece: Piece) -> bool:
        if self._is_marked(piece):
            return True
        if piece.kind is Kind.MACRO:
            words = self.written.expanded(piece.words)
            return not _shows_a_host(" ".join(words)) and self.hosts_names.isdisjoint(words)
        # A kernel's own variable may have the name of a constant that only the host can have.
        if piece.kind in (Kind.VARIABLE, Kind.ALIAS) and (
            _uses_library(piece.words) or self.hosts_names.intersection(piece.words) - piece.names
        ):
            return False
        is_operator = piece.kind is Kind.FUNCTION and not piece.names
        is_used = self.known.intersection(piece.words) if is_operator else piece.names & self.used
        return bool(is_used) or self._stands_alone(piece)

    def _stands_alone(self, piece: Piece) -> bool:
        """Such a type or constant does no harm, and a template's instance may name it."""
        declared = {word for parameter in piece.template or () for word in parameter}
        if piece.words[0] == "namespace":  # it would ask for its header
            return False
        if piece.words[0] != "using" or "=" in piece.words:  # or else it only borrows a name
            declared |= _names(_with_members(piece))
        unknown = self._words(piece) - declared - self.known - self.written.bodies.keys()
        return all(map(LANGUAGE.fullmatch, unknown))


def _names(pieces: Iterable[Piece]) -> set[str]:
    return {name for piece in pieces for name in piece.names}


def _with_members(piece: Piece) -> Iterator[Piece]:
    yield piece
    for member in piece.members:
        yield from _with_members(member)


def _uses_library(words: list[str]) -> bool:
    """Whether it needs a part of C++'s that NVRTC lacks."""
    named = re.findall(r"(?<!: )\bstd : : (\w+)", " ".join(words))
    return not all(map(IN_STD.fullmatch, named))
