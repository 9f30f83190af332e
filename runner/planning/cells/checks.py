"""Limits and rules that involve more than one key."""

import re

from runner.errors import BadKey
from runner.planning.cells.schema import CellConfig
from runner.protocols import PROTOCOLS
from runner.settings.keys.limits import MAX_SAMPLES
from runner.settings.keys.numerals import to_share


def check_config(config: CellConfig) -> None:
    for name in config.env:
        if not name or "=" in name:
            raise BadKey(f"env.{name}", "is no name for a variable. Write +env.NAME=VALUE.")
    if config.precision is not None and not to_share(config.precision):
        problem = f"{config.precision!r} is not clearly a percentage above 0"
        raise BadKey("precision", f"{problem}. Write it as in 2%.")
    if (
        tag := next((tag for tag in config.tags if not re.fullmatch(r"[^\s,]+", tag)), None)
    ) is not None:
        raise BadKey("tags", f"{tag!r} is not one word. Write a list, as in tags=[nightly,v2].")
    commands = PROTOCOLS[config.protocol.name].check(config)
    if config.queue.profiling and (config.samples or 0) * commands > MAX_SAMPLES:
        problem = f"would profile over {MAX_SAMPLES:,} commands, which is the limit"
        raise BadKey("samples", f"{problem}. Use {MAX_SAMPLES // commands} or less.")
