"""The built-in configs as a stock Hydra application, for what only Hydra can tell of itself."""

import sys

import hydra
from omegaconf import DictConfig

from runner.planning.folders import built_in_folder


def run_flags(*flags: str) -> None:
    @hydra.main(config_path=str(built_in_folder()), config_name="config", version_base="1.3")
    def compose_only(config: DictConfig) -> None:
        """Hydra handles its flags before it would call this."""

    words, sys.argv = sys.argv, ["launchlab", *flags]  # it reads them nowhere else
    try:
        compose_only()
    finally:
        sys.argv = words
