"""The one tokeniser: C as a list of words, each of which can be given another text."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

TOKEN = re.compile(
    r"""(?P<space>^[ \t]*\#.*|\s)
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \.?\d(?:[eEpP][+-]|[\w.]|'\w)* | \w+
      | -> | \#\# | \+\+ | -- | && | \|\| | (?:<<|>>|[-+*/%&|^<>=!])=? | .""",
    re.X | re.M,
)
CLOSING = {"(": ")", "[": "]", "{": "}"}
ASSIGNMENTS = {f"{operator}=" for operator in ("", *"+-*/%&|^", "<<", ">>")}
STRING_OR_COMMENT = re.compile(r"""'\\?"'|"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.S)
DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(\w+\()?")


def without_comments(text: str) -> str:
    """With the same lines."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if not match[0].startswith("/") else " " + "\n" * match[0].count("\n")

    return STRING_OR_COMMENT.sub(blank, text)


def _joined(text: str) -> str:
    """As the preprocessor first sees it: lines that go on are one, and a comment is a space."""
    spliced = text.replace("\\\n", "")
    return STRING_OR_COMMENT.sub(lambda match: " " if match[0][0] == "/" else match[0], spliced)


@functools.lru_cache(maxsize=16)
def names_in(text: str) -> frozenset[str]:
    """All that it mentions outside comments, in any branch and any macro."""
    return frozenset(re.findall(r"\w+", _joined(text)))


@dataclass(frozen=True)
class Line:
    """One line of a source that is not preprocessed."""

    directive: str | None  # such as "define"
    words: list[str]  # those after that
    defines_a_function: bool = False


def lines_of(text: str) -> list[Line]:
    lines = []
    for line in _joined(text).split("\n"):
        if match := DIRECTIVE.match(line):
            is_function = match[1] == "define" and bool(match[2])
            lines.append(Line(match[1], _split(line[match.end(1) :]), is_function))
        elif words := _split(line):
            lines.append(Line(None, words))
    return lines


def _split(line: str) -> list[str]:
    return [token[0] for token in TOKEN.finditer(line) if not token["space"]]


def spelt(words: Iterable[str]) -> str:
    """As one text, with a space only between two names."""
    return re.sub(r" ?([^\w ]) ?", r"\1", " ".join(words))


def without_attributes(given: Sequence[str]) -> list[str]:
    words, kept, place = Words(" ".join(given)), [], 0
    while words[place]:
        if words[place] == "__attribute__":
            place = words.partner(place + 1)
        else:
            kept.append(words[place])
        place += 1
    return kept


class Words:
    """The words of a text that has no comments. Its directives count as space.

    Indexing gives the words as they were read, and "" past either end. `output` may change.
    """

    def __init__(self, text: str) -> None:
        self.read: list[str] = []
        self.starts: list[int] = []  # in the text
        self._spaces = [""]  # before each word, and after the last
        for token in TOKEN.finditer(text):
            if token["space"]:
                self._spaces[-1] += token[0]
            else:
                self.read.append(token[0])
                self.starts.append(token.start())
                self._spaces.append("")
        self.output = list(self.read)
        self._partners: dict[int, int] = {}
        opened: list[int] = []
        for place, word in enumerate(self.read):
            if word in CLOSING:
                opened.append(place)
            elif word in CLOSING.values() and opened:
                self._partners[place], self._partners[opened.pop()] = opened[-1], place

    def __getitem__(self, place: int) -> str:
        return self.read[place] if 0 <= place < len(self.read) else ""

    def text(self) -> str:
        return "".join(map(str.__add__, self._spaces, [*self.output, ""]))

    def partner(self, place: int) -> int:
        """The place of a bracket's other half. Any other word is its own."""
        return self._partners.get(place, place)

    def outer(self, place: int, ends: Collection[str]) -> Iterator[int]:
        """The places from here up to one of `ends`, without what brackets enclose."""
        while self[place] and self[place] not in ends:
            yield place
            place = max(self.partner(place), place) + 1

    def start(self, place: int, ends: Collection[str]) -> int:
        """The first place after the last of `ends` that lies before this one, and in no bracket."""
        while self[place - 1] and self[place - 1] not in ends:
            place = min(self.partner(place - 1), place - 1)
        return place

    def listed(self, place: int, ends: Collection[str]) -> list[list[int]]:
        """The outer places, split at the commas."""
        parts: list[list[int]] = [[]]
        for outer in self.outer(place, ends):
            if self[outer] == ",":
                parts.append([])
            else:
                parts[-1].append(outer)
        return parts

    def at(self, places: Collection[int]) -> list[str]:
        return [self[place] for place in places]
