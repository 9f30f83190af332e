"""Keeps the secrets that a run has stored out of everything that is made from it."""

import re
import shlex
from collections.abc import Iterable
from typing import Any


class Mask:
    """Puts a stand-in wherever a text has one of some secrets."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # Numbered, so that cells which differ in a secret still differ.
        numbered = {secret: f"(hidden {n})" for n, secret in enumerate(dict.fromkeys(secrets), 1)}
        self._stand_ins = sorted(numbered.items(), key=lambda pair: -len(pair[0]))

    def text(self, text: str) -> str:
        for secret, stand_in in self._stand_ins:
            text = text.replace(secret, stand_in)
        return text

    def command(self, line: str) -> str:
        """Word by word, since quoting may have split a secret."""
        return shlex.join(map(self._word, shlex.split(line))) if self._stand_ins else line

    def _word(self, word: str) -> str:
        masked = self.text(word)
        unescaped = re.sub(r"\\([,'\"])", r"\1", masked)
        return masked if self.text(unescaped) == unescaped else self.text(unescaped)

    def row(self, row: dict[str, Any], names: Iterable[str]) -> None:
        for name in names if self._stand_ins else ():
            if isinstance(row.get(name), str):
                row[name] = self.text(row[name])
