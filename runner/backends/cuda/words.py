"""Preprocessed C as a list of words, each of which can be given another text."""

import re
from collections.abc import Collection, Iterator

TOKEN = re.compile(
    r"""(?P<space>^[ \t]*\#.*|\s)
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \.?\d(?:[eEpP][+-]|[\w.])* | \w+
      | -> | \+\+ | -- | && | \|\| | (?:<<|>>|[-+*/%&|^<>=!])=? | .""",
    re.X | re.M,
)
CLOSING = {"(": ")", "[": "]", "{": "}"}
ASSIGNMENTS = {f"{operator}=" for operator in ("", *"+-*/%&|^", "<<", ">>")}


class Words:
    """Indexing gives the words as they were read, and "" past either end. `output` may change."""

    def __init__(self, text: str) -> None:
        self.read: list[str] = []
        self._spaces = [""]  # before each word, and after the last
        for token in TOKEN.finditer(text):
            if token["space"]:
                self._spaces[-1] += token[0]
            else:
                self.read.append(token[0])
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
        for own in self.outer(place, ends):
            if self[own] == ",":
                parts.append([])
            else:
                parts[-1].append(own)
        return parts

    def at(self, places: Collection[int]) -> list[str]:
        return [self[place] for place in places]
