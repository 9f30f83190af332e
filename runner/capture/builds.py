"""Makes each build of a trace stand alone: with its headers in place, and without any path."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from runner.capture.trace import Form, Recipe, Store, Trace
from runner.errors import BadKey
from runner.kernel_source.options import INCLUDE_OPTION, read_build
from runner.settings.inputs.sources import SourceReader, include_folders


class Build(NamedTuple):
    """What a compiler needs beside the device."""

    options: str
    source: str | None  # with its headers, if it is one
    unfound: list[str]  # headers


def _file_for(store: Store, recipe: Recipe) -> Path:
    return store.folder / f"{recipe.code:016x}-{recipe.build:016x}.json"


def build_of(store: Store, recipe: Recipe) -> Build:
    file = _file_for(store, recipe)
    return Build(*json.loads(file.read_text("utf-8"))) if file.exists() else Build("", None, [])


def _macros(options: str) -> dict[str, str]:
    try:
        macros = read_build(options, {}).macros
    except ValueError:
        return {}
    return {name: text for name, text in macros.items() if text and text.startswith(('"', "<"))}


def _gathered(store: Store, recipe: Recipe) -> Build:
    noted = store.path(recipe.build).read_bytes().decode(errors="replace")
    working_folder, options, *named = noted.split("\0")[:-1]
    portable = " ".join(INCLUDE_OPTION.sub("", options).split(" ")).strip()
    if recipe.form != Form.SOURCE or not store.path(recipe.code).exists():
        return Build(portable, None, [])
    with tempfile.TemporaryDirectory(prefix="launchlab-") as name:
        own = Path(name).resolve()  # for the headers that the program has passed as programs
        for header, contents in zip(named[::2], map(int, named[1::2]), strict=True):
            if (file := (own / header).resolve()).is_relative_to(own) and store.path(
                contents
            ).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(store.path(contents).read_bytes())
        folders = [Path(working_folder, folder) for folder in (*include_folders(options), "")]
        reader = SourceReader("", [own, *folders], _macros(options))
        try:
            return Build(portable, reader.read(store.path(recipe.code)), reader.unfound)
        except BadKey:
            return Build(portable, store.path(recipe.code).read_text("utf-8", "replace"), [])


def gather(traces: list[Trace]) -> None:
    """Right after the program, while its headers are still where it found them."""
    if not traces:
        return
    store = traces[0].store  # which they all share
    recipes = {recipe for trace in traces for recipe in trace.notes.recipes}
    noted = [recipe for recipe in recipes if store.path(recipe.build).exists()]
    for recipe in noted:
        _file_for(store, recipe).write_text(json.dumps(_gathered(store, recipe)), "utf-8")
    for recipe in noted:
        store.path(recipe.build).unlink(missing_ok=True)
