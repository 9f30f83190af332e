"""The same configs as a stock Hydra application, for Hydra's own --info, help and completion."""

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

from runner.config import trees
from runner.config.folders import built_in_folder
from runner.config.typed import Tree, walk_fields


def register_defaults() -> None:
    defaults: Tree = {}
    for key, field in walk_fields():
        defaults = trees.put(defaults, key, [] if field.container is tuple else field.default)
    defaults["kernel"]["args"] = {}
    ConfigStore.instance().store("launchlab", defaults | {"defaults": ["_self_", "config"]})


def main() -> None:
    register_defaults()

    @hydra.main(config_path=str(built_in_folder()), config_name="launchlab", version_base="1.3")
    def compose_only(config: DictConfig) -> None:
        """Hydra handles its flags before it would call this."""

    compose_only()
