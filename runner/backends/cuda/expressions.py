"""The expressions that C++ reads otherwise than OpenCL C. include/types.cuh has their stand-ins."""

import re

from runner.errors import Unsupported
from runner.kernel_source.words import ASSIGNMENTS, Words
from runner.settings.formulas.c_types import TYPES

CONVERSION = re.compile(r"convert_([a-z]+\d*)(_sat)?(?:_rt([ezpn]))?")
LOAD_OR_STORE = re.compile(r"(vload|vstore)(?:(a?)_(half))?(2|3|4|8|16)?(?:_rt([ezpn]))?")
GIVES_A_VECTOR = re.compile(r"(convert_|as_|vload)[a-z_]*\d+\w*|read_image\w+|shuffle2?")
LETTERS = re.compile(r"[xyzw]{1,4}|[sS][0-9a-fA-F]{1,16}")
HALVES = {"lo": "0, 1", "hi": "1, 1", "even": "0, 2", "odd": "1, 2"}
LANE_NAMES = ("x", "y", "z", "w", *(f"s{lane:x}" for lane in range(4, 16)))
QUALIFIERS = ("const", "volatile", "private", "__private")
BEFORE_EXPRESSION = {*"([{};,?:", *ASSIGNMENTS, "return", "else", "do", "case"}
PICKS = ("pick<", "half_from<")
PREFIXES = {*"*&+-~!", "++", "--"}
GIVE_AN_INT = {*"<>!?", "<=", ">=", "==", "!=", "&&", "||"}
STATEMENTS = ("if", "while", "for", "switch")
SAFE_COUNTS = {str(count) for count in range(8)}  # less than any lane's width


def cpp_type(name: str) -> str:
    """On some hosts C++'s char has no sign."""
    return "signed char" if name == "char" else name


def function(name: str) -> str | None:
    """The template that stands for a family of built-in functions."""
    if name.startswith("as_") and name[3:] in TYPES:
        return f"::opencl::as<{cpp_type(name[3:])}>"
    if (conversion := CONVERSION.fullmatch(name)) and conversion[1] in TYPES:
        saturates = "true" if conversion[2] else "false"
        rounding = f"'{conversion[3]}'" if conversion[3] else "0"
        return f"::opencl::convert<{cpp_type(conversion[1])}, {saturates}, {rounding}>"
    if (access := LOAD_OR_STORE.fullmatch(name)) and access[3]:
        lanes = int(access[4] or 1)
        stride = 4 if access[2] and lanes == 3 else lanes
        rounding = f", '{access[5] or 'e'}'" if access[1] == "vstore" else ""
        return f"::opencl::{access[1]}_halves<{lanes}, {stride}{rounding}>"
    return f"::opencl::{access[1]}<{access[4]}>" if access and access[4] else None


def swizzle(words: Words, place: int, members: set[str]) -> str | None:
    """For a word after a dot. `members` are those of structs."""
    word, before = words[place], place - 2
    follows_one = words.output[before].startswith(PICKS)
    if word in members and not follows_one:
        return None
    if word in HALVES:
        return f"half_from<{HALVES[word]}>()"
    if not LETTERS.fullmatch(word):
        return None
    lanes = [int(n, 16) for n in word[1:]] if word[0] in "sS" else [*map("xyzw".index, word)]
    if len(lanes) > 1:
        return f"pick<{', '.join(map(str, lanes))}>()"
    # Several lanes are a copy, whose own members would not pass a write on.
    enclosed = words.output[words.partner(before) : before + 1] if words[before] == ")" else []
    is_of_a_copy = follows_one or any(text.startswith(PICKS) for text in enclosed)
    return f"lane<{lanes[0]}>()" if is_of_a_copy else LANE_NAMES[lanes[0]]


def check_type_query(words: Words, place: int) -> None:
    """For `sizeof` and its like. In C++, some expressions have another type than in OpenCL C."""
    end = place + 1
    while words[end] in PREFIXES:
        end += 1
    end = words.partner(end) + 1
    while words[end] in (".", "->", "[", "("):
        end = (words.partner(end) if words[end] in "[(" else end + 1) + 1
    operand = zip(words.read[place + 1 : end], words.output[place + 1 : end], strict=True)
    if any(word in GIVE_AN_INT or output.startswith(PICKS) for word, output in operand):
        written = "".join(words.read[place + 1 : end]).removeprefix("(").removesuffix(")")
        raise Unsupported(f"this use of {written} is not carried over to CUDA: give it a variable")


def shift(words: Words, place: int) -> str:
    operator = words[place]
    if words[place + 1] in SAFE_COUNTS and words[place + 2] in {*";,)]"}:
        return operator
    return f"{operator} ::opencl::masked() {'=' if operator in ASSIGNMENTS else operator}"


def literal(words: Words, opening: int, vectors: set[str]) -> None:
    """Rewrites `(T)(a, b)` and `(T){a, b}`, if one starts at this bracket."""
    closing, before = words.partner(opening), words[opening - 1]
    names = [word for word in words.read[opening + 1 : closing] if word not in QUALIFIERS]
    is_call = before.isidentifier() and before not in BEFORE_EXPRESSION
    if is_call or not names or not all(map(str.isidentifier, names)):
        return
    if words[closing + 1] == "{" and before != ")":
        words.output[opening], words.output[closing] = "::opencl::exactly<", ">"
    elif words[closing + 1] == "(" and (names[0] in vectors or words.listed(closing + 2, ")")[1:]):
        words.output[opening], words.output[closing] = "::opencl::literal<", ">"
    elif words[closing + 1] == "!" and names[0] in vectors:  # which gives an int, and no bool
        words.output[closing] += "+"


def conditional(words: Words, question: int, vector_names: set[str], is_argument: bool) -> None:
    """Rewrites `c ? a : b` if it may have a vector in it, which C++'s own operator cannot take.

    As a function's argument it is also widened, as C does with a char or a short.
    """
    start = words.start(question, BEFORE_EXPRESSION)
    while words[start] in STATEMENTS:
        start = words.partner(start + 1) + 1
    colons, depth, end = [], 0, question
    for end in words.outer(question, ")]};"):
        depth += (words[end] == "?") - (words[end] == ":")
        if depth < 0 or (depth == 0 and words[end] == ","):
            end -= 1
            break
        colons += [end] if words[end] == ":" and depth == 0 else []
    end = max(end, words.partner(end))
    inside = words.read[start : end + 1]
    if colons and any(word in vector_names or GIVES_A_VECTOR.fullmatch(word) for word in inside):
        words.output[start] = f"::opencl::choose({words.output[start]}"
        words.output[question], words.output[colons[0]] = ", [&] { return ", "; }, [&] { return "
        words.output[end] += "; })"
    if colons and is_argument:
        words.output[start] = f"::opencl::promoted({words.output[start]}"
        words.output[end] += ")"
