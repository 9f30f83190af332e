"""What a whole CUDA program tells of its kernels, as guesses for a first description."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from runner.errors import BadKey
from runner.kernel_source.device_code import LANGUAGE, device_code
from runner.kernel_source.pieces import Kind, Piece, Written, template_list
from runner.kernel_source.words import spelt
from runner.settings import formulas
from runner.settings.arguments.base import Parameter, Signature
from runner.settings.keys.numerals import define_number

MOST_IN_A_BLOCK, MOST_STEPS = 1024, 8
GUESSES = {"typename": "float", "class": "float", "bool": "false"}  # for a template's parameters
NUMBER_GUESS = "16"
QUALIFIERS = {*"*&[]", "const", "volatile", "__restrict__", "__restrict", "__grid_constant__"}
SAME_BYTES = {"half": "half", "__half": "half", "half2": "half2", "__half2": "half2"}
SAME_BYTES |= {"bool": "uchar", "__nv_bfloat16": "ushort", "nv_bfloat16": "ushort"}
HANDLES = {"cudaTextureObject_t", "cudaSurfaceObject_t", "cudaPitchedPtr"}


@dataclass(frozen=True)
class CudaKernel:
    """One kernel, or one instance of a template."""

    name: str  # with its namespaces
    entry: str
    parameters: list[list[str]]  # each one's words, with the template's arguments in place
    block: list[int]  # as the program launches it; empty if that is not plain


class CudaProgram:
    """Reads a source that has its macros and headers in place, and still has its host code."""

    def __init__(self, text: str) -> None:
        self.whole, device = Written(text), Written(device_code(text))
        self.types = {n: p for p in device.pieces if p.kind is Kind.TYPE for n in p.names}
        self.known = {name for p in device.pieces for name in (*p.names, *p.scope)}
        self.known |= {*device.bodies, *SAME_BYTES}

    def kernels(self, source: Written) -> list[CudaKernel]:
        """`source` is preprocessed. They come in the order of their first launches."""
        pieces = [p for p in source.pieces if "__global__" in p.head and p.words[-1] == "}"]
        pieces.sort(key=lambda piece: next(self._launches(piece), len(self.whole.words.read)))
        kernels: dict[str, CudaKernel] = {}
        for kernel in map(self._kernel, pieces):
            kernels.setdefault(kernel.name, kernel)
        return list(kernels.values())

    def _launches(self, kernel: Piece) -> Iterator[int]:
        """The places of its name."""
        words = self.whole.words
        for place, word in enumerate(words.read):
            if word in kernel.names and words[self._after_name(place)] == "<<":
                yield place

    def _after_name(self, place: int) -> int:
        words = self.whole.words
        return template_list(words, place + 1)[1] if words[place + 1] == "<" else place + 1

    def _kernel(self, piece: Piece) -> CudaKernel:
        words, launch = self.whole.words, next(self._launches(piece), None)
        name = entry = "::".join([*piece.scope, *piece.names])
        parameters = list(piece.parameters)
        if piece.template:
            is_explicit = launch is not None and words[launch + 1] == "<"
            given = template_list(words, launch + 1)[0] if launch and is_explicit else []
            arguments = dict(self._template_arguments(piece.template, given))
            entry += f"<{', '.join(map(spelt, arguments.values()))}>"
            parameters = [
                [w for word in p for w in arguments.get(word, [word])] for p in parameters
            ]
        return CudaKernel(name, entry, parameters, self._block(launch) if launch else [])

    def _template_arguments(
        self, template: list[list[str]], given: list[list[str]]
    ) -> Iterator[tuple[str, list[str]]]:
        """The launch's, unless only the host knows them. Or else the defaults, or guesses."""
        for parameter, argument in zip(template, [*given, *[[]] * len(template)], strict=False):
            end = (*parameter, "=").index("=")
            for choice in (argument, parameter[end + 1 :]):
                if choice and all(
                    word in self.known or LANGUAGE.fullmatch(word) for word in choice
                ):
                    yield parameter[end - 1], choice
                    break
            else:
                yield parameter[end - 1], self._guess(parameter[0])

    def _guess(self, kind: str) -> list[str]:
        if (enum := self.types.get(kind)) and "{" in enum.words:
            return [kind, ":", ":", enum.words[enum.words.index("{") + 1]]
        return [GUESSES.get(kind, NUMBER_GUESS)]

    def _block(self, launch: int) -> list[int]:
        words, start = self.whole.words, self._after_name(launch) + 2
        sizes = words.listed(start, {">>", ";"})[1:2]
        if not (sizes and sizes[0]):
            return []
        given = self._meaning(words.read[sizes[0][0] : words.partner(sizes[0][-1]) + 1], launch)
        text = " ".join(given).replace("dim3", "").replace("{", "(").replace("}", ")")
        try:
            sides = formulas.evaluate_numbers(text.replace("/", "//"), {}, "")
        except BadKey:
            return []
        block = [int(side) for side in (sides if isinstance(sides, tuple) else [sides])]
        return block if len(block) <= 3 and all(0 < n <= MOST_IN_A_BLOCK for n in block) else []

    def _meaning(self, given: list[str], before: int, steps: int = MOST_STEPS) -> list[str]:
        """With each macro's body, and the value that each variable was last given."""
        words, meant = self.whole.words, []
        for word in given:
            if word[0].isdigit():
                meant.append(str(define_number(word)))
            elif not (steps and word.isidentifier()) or word == "dim3":
                meant.append(word)
            elif word in self.whole.bodies:
                meant += self._meaning(list(self.whole.bodies[word][1:-2]), before, steps - 1)
            elif place := self._last_set(word, before):
                start = place + 1 + (words[place + 1] == "=")
                end = words.partner(max(words.outer(start, {*";,)"}), default=start))
                meant += ["(", *self._meaning(words.read[start : end + 1], place, steps - 1), ")"]
            else:
                meant.append(word)
        return meant

    def _last_set(self, variable: str, place: int) -> int | None:
        """Before this place, and in no block that has ended."""
        words = self.whole.words
        while (place := min(words.partner(place - 1), place - 1)) > 0:
            if words[place] == variable and words[place + 1] in "=({":
                return place
        return None

    def obstacle(self, kernel: CudaKernel) -> str | None:
        """Why no description could run it."""
        for words in kernel.parameters:
            members = [m for word in words if word in self.types for m in self.types[word].members]
            holds = any(m.kind is Kind.VARIABLE and "*" in m.head for m in members)
            if holds or words.count("*") > 1 or HANDLES.intersection(words):
                return (
                    f"{_name_of(words)} of {kernel.name} holds addresses that only a host can make"
                )
        return None

    def signature(self, kernel: CudaKernel, built: Signature) -> Signature:
        """With what the compiler does not tell."""
        declared = [*kernel.parameters, *[[]] * len(built.parameters)]
        parameters = [
            self._parameter(parameter, words, place)
            for place, (parameter, words) in enumerate(
                zip(built.parameters, declared, strict=False)
            )
        ]
        return Signature(built.entry, parameters, kernel.block)

    def _parameter(self, built: Parameter, words: list[str], place: int) -> Parameter:
        name, written = _name_of(words) or f"argument{place + 1}", built.type
        if built.type == "struct":
            typed = [word for word in _declared(words) if word not in (*QUALIFIERS, name)]
            written = SAME_BYTES.get(written := "".join(typed[-1:]), written or "struct")
            if written in self.types and "enum" in self.types[written].head and built.size == 4:
                written = "int"
        is_input = "const" in words[: (*words, "*").index("*")] and built.kind == "buffer"
        return replace(built, name=name, type=written, access="read" if is_input else None)


def _declared(parameter: list[str]) -> list[str]:
    """Without a default value, or an array's sides."""
    return parameter[: min((*parameter, end).index(end) for end in "=[")]


def _name_of(parameter: list[str]) -> str:
    *kind, name = [word for word in _declared(parameter) if word not in QUALIFIERS] or [""]
    return name if kind and name.isidentifier() and not LANGUAGE.fullmatch(name) else ""
