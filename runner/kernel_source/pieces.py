"""C++ as it is written, cut into declarations that can be left out without touching the rest.

Nothing is preprocessed, since only the device's compiler knows which branch of an #if holds.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from runner.kernel_source.branches import bodies_of, with_macros
from runner.kernel_source.declarations import ATTRIBUTES, TAGGED, Declaration
from runner.kernel_source.words import STRING_OR_COMMENT, Line, Words, lines_of

RAW_STRING = r'(?<![^\WuUL8])R"(?P<end>[^\s()\\]*)\(.*?\)(?P=end)"'
TEXT_OR_COMMENT = re.compile(f"{RAW_STRING}|{STRING_OR_COMMENT.pattern}", re.S)
DIRECTIVE_LINE = re.compile(r"^[ \t]*#.*", re.M)
AFTER_PARAMETERS = {*";{:=&", "", "->", "&&", "const", "volatile", "noexcept", "throw", "try"}
AFTER_PARAMETERS |= {"override", "final", "requires", "__attribute__"}
NO_SCOPES = {"extern", "inline", "namespace"}
ANGLES = {"<": 1, ">": -1, ">>": -2}
Span = tuple[int, int]  # of letters in the text


class Kind(Enum):
    """What a piece declares."""

    FUNCTION = auto()
    TYPE = auto()  # a struct, class, union or enum
    ALIAS = auto()  # a typedef, a `using`, another name for a namespace, or an assertion
    VARIABLE = auto()
    MACRO = auto()  # one that stands for whole declarations


@dataclass(frozen=True)
class Piece:
    """One declaration."""

    kind: Kind
    span: Span
    words: list[str]
    head: list[str]  # the words before its parameters, its body or its value
    names: frozenset[str]
    template: list[list[str]] | None = None  # each parameter's words
    parameters: tuple[list[str], ...] = ()
    members: tuple["Piece", ...] = ()
    scope: tuple[str, ...] = ()  # the namespaces around it


class Written:
    """A source's pieces, directives and macros."""

    def __init__(self, text: str) -> None:
        self.text = text
        masked = TEXT_OR_COMMENT.sub(_masked, text.replace("\\\n", "  "))
        self.directives = [(m.span(), lines_of(m[0])[0]) for m in DIRECTIVE_LINE.finditer(masked)]
        self.bodies = bodies_of(line for _, line in self.directives)
        code = DIRECTIVE_LINE.sub(lambda match: " " * len(match[0]), masked)
        self.words = Words(_with_one_reading(code, self.directives))
        self.pieces = list(self._pieces(0, len(self.words.read), ()))

    def expanded(self, words: Iterable[str]) -> list[str]:
        """With all that their macros may stand for."""
        return with_macros(words, self.bodies)

    def without(self, spans: Iterable[Span]) -> str:
        """With the same lines. Macros and #if stay, also where they lie inside a span."""
        staying = {
            place
            for span, line in self.directives
            if line.directive not in ("pragma", "include")
            for place in range(*span)
        }
        letters = list(self.text)
        for place in itertools.chain.from_iterable(itertools.starmap(range, spans)):
            if letters[place] != "\n" and place not in staying:
                letters[place] = ""
        return "".join(letters)

    def _pieces(self, start: int, stop: int, scope: tuple[str, ...]) -> Iterator[Piece]:
        words = self.words
        while start < stop:
            head = list(words.outer(start, {*";{}"}))
            end = words.partner(head[-1]) + 1 if head else start
            if words[start] in ("public", "protected", "private") and words[start + 1] == ":":
                end = start + 1
            elif self._is_whole(words[start]):
                end = words.partner(start + 1) if words[start + 1] == "(" else start
                yield self._piece(Kind.MACRO, start, end, words.read[start : end + 1], [])
            elif words[end] == "{" and ("namespace" in words.at(head) or '"' in words[end - 1]):
                named = (word for word in words.at(head) if word not in NO_SCOPES)
                inner = (*scope, *filter(str.isidentifier, named))
                yield from self._pieces(end + 1, words.partner(end), inner)
                end = words.partner(end)
            elif head:
                piece = self._declaration(start, scope)
                yield replace(piece, scope=scope)
                end = start + len(piece.words) - 1
            start = max(start, end) + 1

    def _is_whole(self, macro: str) -> bool:
        """Whether it needs no semicolon. A body comes with two more words after it."""
        return self.bodies.get(macro, "")[-3:-2] in (["{"], ["}"], [";"])

    def _piece(
        self, kind: Kind, start: int, end: int, head: list[str], names: Iterable[str]
    ) -> Piece:
        words, end = self.words, max(start, min(end, len(self.words.read) - 1))
        span = words.starts[start], words.starts[end] + len(words[end])
        return Piece(kind, span, words.read[start : end + 1], head, frozenset(names))

    def _declaration(self, start: int, scope: tuple[str, ...]) -> Piece:
        words, first, template = self.words, start, None
        while words[first] == "template" and words[first + 1] == "<":
            template, first = template_list(words, first + 1)
        head = list(self._head(first))
        opening = next((place for place in head if self._opens_parameters(place, head)), None)
        if opening is not None:
            return replace(self._function(start, first, opening), template=template)
        end = words.partner(max(words.outer(first, {";", "}"}), default=first)) + 1
        end -= words[end] == "}"
        plain = [word for word in words.at(head) if word not in ATTRIBUTES and word != "("]
        body = self._after(head, first)
        names = Declaration([*plain, *words.read[body : end + 1]], None, [], []).names()
        names |= {words[place + 2] for place in head if words[place] + words[place + 1] == "(*"}
        if TAGGED.intersection(plain) and (words[body] == "{" or plain[-2:-1] == plain[:1]):
            members = () if "enum" in plain else self._pieces(body + 1, words.partner(body), scope)
            tag = [word for word in plain[: (*plain, ":").index(":")] if word != "final"][-1:]
            names = names - set(plain) | set(tag) - TAGGED
            piece = self._piece(Kind.TYPE, start, end, plain, names)
            return replace(piece, template=template, members=tuple(members))
        is_alias = {"typedef", "using", "namespace", "static_assert"}.intersection(plain)
        piece = self._piece(Kind.ALIAS if is_alias else Kind.VARIABLE, start, end, plain, names)
        return replace(piece, template=template)

    def _head(self, place: int) -> Iterator[int]:
        """The outer places up to a body or a value, without templates' arguments."""
        words = self.words
        while words[place] and (words[place] not in ";{}=" or words[place - 1] == "operator"):
            if words[place] == "<" and words[place - 1] != "operator":
                _, place = template_list(words, place)
            else:
                yield place
                place = max(words.partner(place), place) + 1

    def _after(self, head: list[int], first: int) -> int:
        place = self.words.partner(head[-1]) + 1 if head else first
        return template_list(self.words, place)[1] if self.words[place] == "<" else place

    def _opens_parameters(self, place: int, head: list[int]) -> bool:
        words, after = self.words, self.words[self.words.partner(place) + 1]
        if words[place] != "(" or {"typedef", "using", "static_assert"} & set(words.at(head)):
            return False
        is_variable = words[place + 1] in ("*", "&") or words[place + 1][:1].isdigit()
        is_variable |= words[place - 1] == ")" and "operator" not in words.at(head)
        is_last = after in AFTER_PARAMETERS or (after in self.bodies and place == head[-2:][0])
        return is_last and not is_variable and words[place - 1] not in ATTRIBUTES

    def _function(self, start: int, first: int, opening: int) -> Piece:
        words, end = self.words, opening
        has_initialisers = False
        while words[end] and words[end] not in ";}":
            has_initialisers |= words[end] == ":" and words[end - 1] in (")", "noexcept")
            if words[end] == "{" and not (has_initialisers and words[end - 1] not in ")}."):
                break
            end = max(words.partner(end), end) + 1
        end = end - 1 if words[end] == "}" else words.partner(end)
        head = words.read[first:opening]
        name = [words[place] for place in self._head(first) if place < opening][-1:]
        piece = self._piece(Kind.FUNCTION, start, end, head, [] if "operator" in head else name)
        listed = _listed(words, opening + 1, words.partner(opening))
        return replace(piece, parameters=tuple(p for p in listed if p != ["void"]))


def template_list(words: Words, opening: int) -> tuple[list[list[str]], int]:
    """The words of each item between angle brackets, and the place after those."""
    depth = 0
    for place in words.outer(opening, {*";{})"}):
        depth += ANGLES.get(words[place], 0)
        if depth <= 0:
            return _listed(words, opening + 1, place), place + 1
    return [], opening + 1


def _listed(words: Words, start: int, stop: int) -> list[list[str]]:
    """Split at the commas outside brackets of any shape."""
    items: list[list[str]] = [[]]
    depth = 0
    for place in itertools.takewhile(lambda place: place < stop, words.outer(start, ())):
        depth += ANGLES.get(words[place], 0)
        if words[place] == "," and depth <= 0:
            items.append([])
        else:
            items[-1] += words.read[place : words.partner(place) + 1]
    return [item for item in items if item]


def _masked(match: re.Match[str]) -> str:
    """As long as it was, so that each word keeps its place."""
    if match[0].startswith("R"):
        return '""'.ljust(len(match[0]))
    return " " * len(match[0]) if match[0].startswith("/") else match[0]


def _with_one_reading(code: str, directives: list[tuple[Span, Line]]) -> str:
    """Without `#if 0`, and without the other branches of one that leaves a bracket open."""
    starts: list[tuple[int, bool]] = []  # of each open branch, and whether it is hidden
    for (start, end), line in directives:
        is_settled = False
        if line.directive in ("elif", "else", "endif") and starts:
            opened, is_hidden = starts.pop()
            if is_hidden:
                code = code[:opened] + " " * (start - opened) + code[start:]
            elif line.directive != "endif":
                read = Words(code[opened:start]).read
                is_settled = sum((word in "({") - (word in ")}") for word in read) != 0
        if line.directive in ("if", "ifdef", "ifndef", "elif", "else"):
            starts.append((end, is_settled or line.words == ["0"]))
    return code
