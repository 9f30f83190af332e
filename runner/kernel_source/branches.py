"""The code that only the device's own compiler can say to be there or not.

A source may ask `#ifdef cl_khr_subgroups`. The preprocessor follows one branch of that, so the
words of all its branches are gathered here, with those of the macros that they use.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from runner.kernel_source.words import Line

COMPILERS_NAME = re.compile(r"_\w+|(cl|cles|CLK?|FP|POCL|LLVM|CUDA|CUDART|SYCL)_\w+")
# The language alone settles whether these are defined, though not their values.
SETTLED = {"__cplusplus", "__CUDACC__", "__OPENCL_VERSION__", "__OPENCL_C_VERSION__"}
OPENING, FOLLOWING = ("if", "ifdef", "ifndef"), ("elif", "elifdef", "elifndef", "else")
Bodies = Mapping[str, Sequence[str]]  # each macro's words, from all of its definitions


@dataclass(frozen=True)
class Doubts:
    """What a compiler may see beyond the preprocessor's output."""

    words: Sequence[str] = ()
    has_unknown_words: bool = False  # which ## may make, or a header that was not found may hold


def doubts_in(lines: Sequence[Line]) -> Doubts:
    """For a source that was preprocessed, with a guess at the compiler's macros."""
    bodies, doubtful = bodies_of(lines), []
    varying: set[str] = set()  # the source's own macros that depend on the compiler
    branches: list[bool] = []  # for each open #if, whether it does
    for line in lines:
        if line.directive in (*OPENING, *FOLLOWING):
            earlier = line.directive in FOLLOWING and bool(branches) and branches.pop()
            branches.append(earlier or _asks_the_compiler(line, bodies, varying))
        elif line.directive == "endif":
            del branches[-1:]
        elif any(branches):
            doubtful.append(line)
            varying.update(line.words[:1] if line.directive in ("define", "undef") else ())
    doubts = _gathered(doubtful, bodies)
    if any(line.defines_a_function for line in doubtful):  # another may use an argument it drops
        return Doubts(_gathered(lines, bodies).words, doubts.has_unknown_words)
    return doubts


def unexpanded(lines: Sequence[Line]) -> Doubts:
    """For a source that could not be preprocessed."""
    return _gathered([line for line in lines if line.directive], bodies_of(lines))


def bodies_of(lines: Iterable[Line]) -> Bodies:
    bodies: defaultdict[str, list[str]] = defaultdict(list)
    for line in lines:
        if line.directive == "define" and line.words:
            bodies[line.words[0]] += _anywhere(line.words[1:])
    return dict(bodies)


def _anywhere(body: Sequence[str]) -> list[str]:
    """A macro's body may end up beside any operator, so it gets the one that binds most."""
    return ["*", *body, "*", ";"]


def with_macros(words: Iterable[str], bodies: Bodies) -> list[str]:
    gathered, seen = list(words), set()
    for word in gathered:  # which grows meanwhile
        if word in bodies and word not in seen:
            seen.add(word)
            gathered += bodies[word]
    return gathered


def _asks_the_compiler(condition: Line, bodies: Bodies, varying: set[str]) -> bool:
    words = with_macros(condition.words, bodies)
    names = {word for word in words if COMPILERS_NAME.fullmatch(word) and word not in bodies}
    if not {"<", "<=", ">", ">=", "==", "!="} & set(words):
        names -= SETTLED
    return bool(names or varying.intersection(words))


def _gathered(lines: Sequence[Line], bodies: Bodies) -> Doubts:
    written = (
        word
        for line in lines
        if line.directive in (None, "define")
        for word in (_anywhere(line.words[1:]) if line.directive else line.words)
    )
    words = with_macros(written, bodies)
    # A header in angle brackets is the toolkit's.
    has_header = any(line.directive == "include" and line.words[:1] != ["<"] for line in lines)
    return Doubts(words, "##" in words or has_header)
