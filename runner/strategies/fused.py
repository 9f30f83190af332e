"""`dispatch=fused`: launches, fills and copies in a row become one launch of a wrapper."""

import contextlib

from runner.errors import Unsupported
from runner.script.script import Lane, Script
from runner.script.steps import Finish, Flush
from runner.settings.schema import Config
from runner.strategies import access, runs, waits
from runner.strategies.base import Strategy, Target
from runner.strategies.fusing import Fuser
from runner.strategies.serving import Server
from runner.strategies.shapes import steps_of

MOST_SLOTS_IN_A_LAUNCH = 1024  # past these, one more launch costs less than the tags do


class Fused(Strategy):
    """For work that fits one work-group, where a barrier can take the place of a kernel's end."""

    position = 4
    advice = "call the kernels in order from one launch"

    def rewrite(self, loop: Script, config: Config, target: Target) -> Script:
        fuser = Fuser(loop.buffers, target, self.setting)
        fuser.check_kernels(steps_of(loop))
        if config.sync.name == "spin":
            with contextlib.suppress(
                Unsupported
            ):  # then a further kernel signals, as for any launch
                return self._one_request(loop, config, fuser)
        script = runs.joined(access.rewrite(loop, config), config, fuser, self.setting)
        return waits.rewrite(fuser.with_tables(script), config)

    def _one_request(self, loop: Script, config: Config, fuser: Fuser) -> Script:
        """The reply is its own signal."""
        server = Server(loop, config, fuser, stays=False)
        if server.mailbox.slot_count > MOST_SLOTS_IN_A_LAUNCH:
            raise Unsupported("the request or its reply is too large to travel with tags")
        return server.script(Lane(server.timed([server.launch(), Flush()]), after=[Finish()]))


STRATEGY = Fused
