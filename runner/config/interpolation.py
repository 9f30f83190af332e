"""`${...}`, resolved by OmegaConf, which gets only the sections that are involved."""

import re
from collections.abc import Collection
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config import trees
from runner.config.schema import Config
from runner.config.typed import Tree, to_plain
from runner.errors import BadKey

DEFAULTS: Tree = to_plain(Config())


def references(text: str) -> set[str]:
    """The keys that the interpolations in a text refer to."""
    return set(re.findall(r"\$\{\s*(?:oc\.select:)?\.*([\w.]+)", text))


class Interpolator:
    def __init__(self) -> None:
        setup_globals()  # Hydra's resolvers
        self._cache: dict[str, Any] = {}  # so that ${now:...} is one moment for all cells

    def resolve(self, tree: Tree, literal: Collection[str]) -> Tree:
        if "${" not in str(tree):
            return tree
        pending = {k: v for k, v in trees.leaves(tree) if "${" in str(v) and k not in literal}
        involved = {key.partition(".")[0] for key in (*pending, *references(str(pending)))}
        context = {k: v for k, v in trees.merge(DEFAULTS, tree).items() if k in involved}
        key = next(iter(pending), "")
        try:
            config = OmegaConf.create(context)
            OmegaConf.set_cache(config, OmegaConf.get_cache(config) | self._cache)
            for key in pending:
                value = OmegaConf.select(config, key, throw_on_missing=True)
                if OmegaConf.is_config(value):
                    value = OmegaConf.to_container(value, resolve=True)
                tree = trees.put(tree, key, value)
        except OmegaConfBaseException as error:
            problem = str(error).splitlines()[0]
            if "HydraConfig" in problem:
                problem = "${hydra:...} is not available here"
            raise BadKey(key, f"{problem}. Check the ${{...}} in it.") from None
        self._cache = OmegaConf.get_cache(config)
        return tree
