"""Writes the files that commands make, and says plainly where that cannot be done."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from runner.errors import UsageError

# What each file of a report holds, and another file of that name would not.
SIGNS = {".html": b"<title>launchlab: "}
SIGNS |= {".md": b"\n## To repeat it\n", ".csv": b"run,run_id,cell_id,", ".json": b'"traceEvents"'}


def page_path(given: Path | None, default: Path) -> Path:
    if given and given.suffix != ".html":
        raise UsageError(f"--output: {given} is not an HTML file's name. End it in .html.")
    return given or default


def check_replaceable(path: Path) -> None:
    """For a file that the user has not named, and may not know to be in the way."""
    with contextlib.suppress(OSError):  # it is absent, or writing it will say what is wrong
        if SIGNS[path.suffix] not in path.read_bytes():
            problem = f"{path} is not a report's, and would be lost"
            raise UsageError(f"{problem}. Choose another --output.")


def write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Spreadsheets read UTF-8 only after a byte order mark.
        path.write_text(text, encoding="utf-8-sig" if path.suffix == ".csv" else "utf-8")
    except OSError as error:
        problem = f"cannot write {path}: {error.strerror}"
        raise UsageError(f"{problem}. Choose another --output.") from None


def append_markdown(file: Path, lines: Iterable[str]) -> None:
    try:
        with file.open("a", encoding="utf-8") as stream:
            stream.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise UsageError(
            f"--markdown: cannot write {file}: {error.strerror}. Check the path."
        ) from None


def first_folder(paths: list[Path]) -> Path:
    return next((path for path in paths if path.is_dir()), paths[0])
