"""A kernel's build options, split into its macros and the flags that are left.

Drivers and bindings each have their own idea of quotes, so no macro travels as an option. They
all become lines at the top of the source.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

INCLUDE_OPTION = re.compile(r"""(?<!\S)-I\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
CHARACTER = re.compile(r"'(?:[^'\\]|\\(?:.|[0-7]{2,3}|x[0-9a-fA-F]+))'")
QUOTING = re.compile(rf"""({CHARACTER.pattern})|'[^']*'|"(?:\\.|[^"\\])*"|\\.""")


@dataclass(frozen=True)
class Build:
    """What a compiler is told beside the source."""

    macros: Mapping[str, str | None]  # None takes one away
    flags: tuple[str, ...]  # without the headers' folders, since the headers are in the source

    def applied_to(self, text: str) -> str:
        """The source with the macros before it. Its lines keep their numbers."""
        lines = [
            f"#undef {name}" if value is None else f"#define {name} {value}"
            for name, value in self.macros.items()
        ]
        return "\n".join([*lines, "#line 1", text]) if lines else text


def read_build(options: str | None, defines: Mapping[str, str]) -> Build:
    """`defines` beat the options. Raises ValueError for a quote that is not closed."""
    macros: dict[str, str | None] = {}
    flags = []
    words = iter(shlex.split(QUOTING.sub(_keep_character, INCLUDE_OPTION.sub("", options or ""))))
    for word in words:
        if word.startswith(("-D", "-U")):
            name, has_value, value = (word[2:] or next(words, "")).partition("=")
            macros[name] = None if word.startswith("-U") else value if has_value else "1"
        else:
            flags.append(word)
    return Build(macros | dict(sorted(defines.items())), tuple(flags))


def characters_in(options: str) -> list[str]:
    """Those such as '0', which a shell would have stripped of their quotes."""
    return list(filter(None, QUOTING.findall(INCLUDE_OPTION.sub("", options))))


def _keep_character(quoted: re.Match[str]) -> str:
    return shlex.quote(quoted[1]) if quoted[1] else quoted[0]
