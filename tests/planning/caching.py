"""For tests that plan many times over, since most of a small plan is reading its folders."""

import functools
from unittest import mock

from runner.planning.folders import Folders


def with_folders_read_once(test):
    """The test must not change a file after it has planned with it."""
    return mock.patch("runner.planning.plan.Folders", functools.cache(Folders))(test)
