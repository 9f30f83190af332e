"""`allocate=once`: the buffers that a loop's steps allocate are made beforehand, and kept."""

from runner.errors import Unsupported
from runner.script.script import Script
from runner.script.state import with_lasting_buffers
from runner.settings.schema import Config

SETTING = "allocate=once"


def obstacle(loop: Script, config: Config) -> str | None:
    if not loop.allocates:
        return "the loop has no `alloc`"
    in_use = ((name, b.freed_in_use) for name, b in loop.buffers.items() if b.freed_in_use)
    if loop.may_overlap(config.queue) and (found := next(in_use, None)):
        name, position = found
        return (
            f"{name} may be in use when step {position} frees it, so a later command could race "
            "for the same memory. Wait before that step"
        )
    return None


def rewrite(loop: Script, config: Config) -> Script:
    if config.allocate != "once":
        return loop
    if why := obstacle(loop, config):
        raise Unsupported(f"{SETTING} keeps what steps allocate, but {why}")
    return with_lasting_buffers(loop)
