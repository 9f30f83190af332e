"""For tests that plan many times over, since most of a small plan is reading its folders."""

import functools
from pathlib import Path
from unittest import mock

from runner.planning.defaults_lists import Repository
from runner.planning.folders import Folders


def with_folders_read_once(test):
    """The test must not change a file after it has planned with it."""
    return mock.patch("runner.planning.plan.Folders", functools.cache(Folders))(test)


def with_built_in_lists_made_once():
    """Hydra is not asked again for a defaults list in which no file of a user's has a part."""
    built_in, ask = Folders(None).repository, Repository._ask

    def remembered(self, root, choices):
        groups = (key.lstrip("+").partition("@")[0] for key, _ in choices)
        if self is built_in or not all(map(built_in.group_exists, groups)):
            return ask(self, root, choices)
        listed, users = built_in._attempt(root, choices), self.sources[:-1]
        paths = [default.path for default in listed or ()]
        if not paths or any(_has_file(source, path) for source in users for path in paths):
            return ask(self, root, choices)
        self.loaded |= {path: built_in.loaded[path] for path in paths}
        self.interpolates |= built_in.interpolates
        return listed

    return mock.patch.object(Repository, "_ask", remembered)


def _has_file(source, path):
    return Path(source.path, f"{path}.yaml").exists()
