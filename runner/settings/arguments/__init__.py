"""The kinds of kernel argument. A file here that sets `KIND` adds one, under the file's name."""

from runner.importing import set_by_files
from runner.settings.arguments.base import Argument

Argument.kinds.update(set_by_files(__name__, "KIND"))
