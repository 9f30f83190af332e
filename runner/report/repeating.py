"""A shell script that writes the user's files into an empty folder, and repeats a run there.

The files keep their places relative to each other, so a relative path in one still holds. Absolute
paths, and those that start from the working folder, are rewritten.
"""

import functools
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

import yaml

from runner.analysis.contrasts import shown
from runner.analysis.masking import Mask
from runner.analysis.pairs import SIDES
from runner.analysis.results import Results
from runner.measuring.host import provenance
from runner.report.portable_yaml import (
    HYDRA_FOLDER,
    VERBATIM,
    is_local,
    portable_folder,
    portable_yaml,
    secret_parts,
)
from runner.report.runs import CONTROLS, Run, runs_of
from runner.settings.inputs import data_files
from runner.settings.inputs.files import Original, Recipe

MOST_LETTERS = 300_000  # of all files together
MOST_NAMED = 10
NAMES_A_FILE = (".yaml", *data_files.SUFFIXES)


@dataclass(frozen=True)
class _Sweep:
    """What repeats one sweep."""

    steps: list[str]  # which write its files
    command: str
    notes: list[str]


class _Layout:
    """Where the user's files lie in the reader's folder."""

    def __init__(self, files: list[Original], config_folders: list[str]) -> None:
        self._files = files
        paths = [*(file.path for file in files), *config_folders]
        folders = [PurePath("/", os.path.normpath(path)).parent for path in paths]
        self._root = os.path.commonpath(folders or [PurePath("/")])
        self._rewritten: set[str] = set()

    def place(self, path: str) -> str:
        place = os.path.relpath(PurePath("/", path), self._root)
        return f"./{place}" if place.startswith(("-", "~")) else place

    def with_new_paths(self, text: str, within: str | None = None) -> str:
        """`text` is a value in the file `within`, or on the command line."""
        paths = {}
        for file in self._files:
            if file.written and _is_yaml(file):  # always from the working folder, and with a slash
                paths[file.written] = f"./{self.place(file.path)}"
            elif file.written and file.named_in == within:
                start = PurePath(within).parent if within else self._root
                paths[file.written] = os.path.relpath(PurePath("/", file.path), start)
        if not paths:
            return text
        either = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
        whole = re.compile(rf"""(?<![^\s,(\[{{'":])({either})(?![^\s,)\]}}'"])""")
        self._rewritten.update(whole.findall(text))
        return whole.sub(lambda match: paths[match[0]], text)

    def astray(self) -> list[str]:
        """The files whose absolute paths were not found as such, since `${...}` makes them."""
        return [
            self.place(file.path)
            for file in self._files
            if file.written and file.written not in self._rewritten
            if file.written.startswith(("/", "~"))
        ]


def _is_yaml(file: Original) -> bool:
    return file.path.endswith(".yaml")


def recipe_of(run: Run, mask: Mask) -> Recipe:
    if run.is_sweep:
        sweep = _sweep_of(run, mask)
        return _recipe(sweep.steps, sweep.command, run.facts.get("launchlab", ""), sweep.notes)
    if stored := run.recorded_recipe():  # each side was masked only for its own secrets
        return replace(stored, script=mask.text(stored.script or ""))
    needs = "This run was made from two other runs' folders, so repeating it needs them too."
    return Recipe(shlex.join(["launchlab", *run.words]), None, needs)


def comparison_recipe(old: Results, new: Results, flags: list[str]) -> Recipe | None:
    """Repeats each side in a folder of its own, and compares the two."""
    steps, notes = [], []
    for side, results in zip(SIDES, (old, new), strict=True):
        (run,) = runs_of(results)
        if not run.is_sweep:
            return None
        sweep = _sweep_of(run, results.mask)
        # A cell that fails, or is over a limit, is no reason to stop.
        measuring = f"{sweep.command} output=../{side}-run || test $? = 1"
        steps += [f"mkdir {side}\ncd {side}", *sweep.steps, f"{measuring}\ncd .."]
        notes += [f"In {side}/: {note}" for note in sweep.notes]
    words = ["launchlab", "compare", *(f"{side}-run" for side in SIDES), "--rerun", *flags]
    command = old.mask.command(new.mask.command(shlex.join(words)))
    return _recipe(steps, command, provenance.version(), notes)


def _recipe(steps: list[str], command: str, version: str, notes: list[str]) -> Recipe:
    # -C keeps it from overwriting a file, should the folder not be empty after all.
    script = "\n\n".join(["set -eC", *steps, command]) if steps else None
    how = "save this as repeat.sh in an empty folder, and run it with sh" if script else "run this"
    lead = f"With launchlab {version} installed, {how}."
    return Recipe(command, script, shown(" ".join([lead, *notes])))


def _sweep_of(run: Run, mask: Mask) -> _Sweep:
    recorded = run.recorded_files()
    files = [_checked(file) for file in recorded or run.inferred_files()]
    files = [file for file in files if not (_is_yaml(file) and _in_launchers(file))]
    layout = _Layout(files, run.config_folders)
    variables = [f"{name}={value}" for name, value in run.shell.items()]
    start = ["env", *variables, "launchlab"] if variables else ["launchlab"]
    command = shlex.join([*start, *_portable_words(run, layout)])
    texts, missing = _texts(files, layout, mask)

    notes = list(_remarks("\n".join([command, *texts.values()])))
    if missing:
        notes.append(f"Ask for these files, which are binary or large: {_listed(missing)}.")
    if astray := layout.astray():
        notes.append(f"Correct the absolute paths that lead to {_listed(astray)}.")
    if len({(file.path, file.text) for file in files}) > len({file.path for file in files}):
        notes.append("A source was built with different headers, and is given with the first.")
    if recorded is None and _may_lack_files(run, files):
        notes.append("The run's folder has no record of its files, so some may be missing here.")
    steps = _steps(texts, list(map(layout.place, run.config_folders)))
    return _Sweep(steps, command, list(map(mask.text, notes)))


def _in_launchers(file: Original) -> bool:
    return PurePath(file.path).parent.name == "launcher"


def _checked(file: Original) -> Original:
    """Without a text that cannot be given faithfully."""
    try:
        if _is_yaml(file):
            yaml.compose(file.text or "", yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError):
        return replace(file, text=None)
    return replace(file, text=None) if CONTROLS.search(file.text or "") else file


def _portable_words(run: Run, layout: _Layout) -> Iterator[str]:
    for word in run.words:
        key, equals, value = word.partition("=")
        if word in run.config_folders:
            yield layout.place(word)
        elif word.startswith("--") or VERBATIM.match(key.lstrip("+")):
            yield word
        elif HYDRA_FOLDER.fullmatch(key.lstrip("+")):
            yield key + equals + portable_folder(value)
        elif not is_local(key):
            yield key + equals + layout.with_new_paths(value)


def _texts(files: list[Original], layout: _Layout, mask: Mask) -> tuple[dict[str, str], list[str]]:
    """The files that can be given, by their places, and a name for each of the rest."""
    secret_keys = secret_parts([file.text for file in files if file.text and _is_yaml(file)])
    texts: dict[str, str] = {}
    missing: dict[str, str] = {}
    room = MOST_LETTERS
    for file in sorted(files, key=lambda file: (not _is_yaml(file), file.size)):
        if (place := mask.text(layout.place(file.path))) in texts:
            continue
        if file.text is None or len(file.text) > room:
            missing[place] = f"{place} ({file.size:,} bytes)" if file.size else place
            continue
        room -= len(file.text)
        text = file.text
        if _is_yaml(file):
            with_new_paths = functools.partial(layout.with_new_paths, within=file.path)
            text = portable_yaml(text, mask, secret_keys, with_new_paths)
        texts[place] = mask.text(text)
    return dict(sorted(texts.items())), list(missing.values())


def _remarks(text: str) -> Iterator[str]:
    if re.search(r"\(hidden( \d+)?\)", text):
        yield "Put your own values in place of the hidden ones."
    if variables := dict.fromkeys(re.findall(r"oc\.env:\s*(\w+)", text)):
        yield f"It reads these variables from the environment: {_listed(variables)}."
    if re.search(r"\bdevice\.(match|index)\b|^ +match:", text, re.M):
        yield "It picks a device by its name or index, which may differ on your machine."


def _may_lack_files(run: Run, files: list[Original]) -> bool:
    text = " ".join([*run.words, *(file.text or "" for file in files if _is_yaml(file))])
    return any(suffix in text for suffix in NAMES_A_FILE) or bool(run.config_folders and not files)


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f", and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _steps(texts: dict[str, str], config_folders: list[str]) -> list[str]:
    folders = {os.path.dirname(place) for place in texts}  # noqa: PTH120  (keeps a leading ./)
    for folder in config_folders:
        if not any(place.startswith(f"{folder}/") for place in texts):
            folders.add(folder)
    folders -= {"", "."}
    steps = [shlex.join(["mkdir", "-p", *sorted(folders)])] if folders else []
    return steps + [_writing(place, text) for place, text in texts.items()]


def _writing(place: str, text: str) -> str:
    """A command that writes exactly this text, of which the shell expands nothing."""
    if not text.endswith("\n"):  # a here-document would add one, and so change a source's hash
        return f"printf %s {shlex.quote(text)} > {shlex.quote(place)}"
    end = "END"
    while end in text:
        end += "_"
    return f"cat > {shlex.quote(place)} <<'{end}'\n{text}{end}"
