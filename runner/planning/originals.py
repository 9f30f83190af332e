"""Gathers the user's own files that a plan was made from, so that a report can give them."""

import os
from pathlib import Path

from runner.planning.folders import Folders
from runner.settings.inputs.files import InputFiles, Located, Original

MOST_BYTES = 100_000  # of one file whose text is kept


def originals_of(folders: Folders, inputs: InputFiles) -> list[Original]:
    def is_users(file: Located) -> bool:
        return not (file.named_in and folders.is_built_in(file.named_in))

    by_path = [Located(path, None, written) for written, path in folders.named_by_path.items()]
    data_files = dict.fromkeys(file for file, _ in inputs.data_named)
    return [
        *(_original(path, _small_content(path)) for path in folders.user_files()),
        *(
            _original(file.path, _small_content(file.path), file)
            for file in filter(is_users, (*by_path, *data_files, *inputs.records_named))
        ),
        *(
            _original(file.path, inputs.contents[stored], file)
            for file, stored in inputs.sources_named
            if is_users(file)
        ),
    ]


def is_unchanged(file: Original) -> bool:
    """For one that is no source, since those have their headers in place."""
    path = Path(file.path)
    try:
        now = _original(path, _small_content(path))
    except OSError:
        return False
    return (now.size, now.text) == (file.size, file.text)


def _small_content(path: Path) -> bytes | None:
    is_raw = path.suffix.lower() == ".bin"  # its bytes may happen to be letters
    if is_raw or path.stat().st_size > MOST_BYTES:
        return None
    return path.read_bytes().replace(b"\r\n", b"\n")


def _text_of(content: bytes | None) -> str | None:
    """None for what is binary or large."""
    if content is None or len(content) > MOST_BYTES or b"\0" in content:
        return None
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def _original(path: Path, content: bytes | None, named: Located | None = None) -> Original:
    return Original(
        path=os.path.normpath(path),
        size=path.stat().st_size if content is None else len(content),
        text=_text_of(content),
        written=named.written if named else None,
        named_in=str(named.named_in) if named and named.named_in else None,
    )
