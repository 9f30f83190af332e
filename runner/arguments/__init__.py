"""The kinds of kernel argument. A file here that sets `KIND` adds one, under the file's name."""

from runner.arguments.base import Argument
from runner.importing import set_by_files

Argument.kinds.update(set_by_files(__name__, "KIND"))
