"""`dispatch=resident`: one kernel stays, and does the work each time that the host sends inputs."""

import math
from dataclasses import replace

from runner.backends.spec import DeviceInfo
from runner.errors import Unsupported
from runner.script import mailbox
from runner.script.script import Lane, Script
from runner.script.steps import Finish
from runner.script.wrapper import SLOTS_AT_ONCE
from runner.settings.schema import Config
from runner.strategies.base import Strategy, Target
from runner.strategies.fusing import Fuser
from runner.strategies.serving import ALIVE, Server
from runner.strategies.shapes import steps_of

SLOTS_IN_A_GPUS_POLL, CPUS_POLL_COST = 64, 2


class Resident(Strategy):
    """No driver call lies between a request and its reply."""

    position = 5
    advice = "keep one kernel running that calls yours for each request"
    section = "resident"
    unused_keys = ("sync.name", "sync.wait")
    works_in_place = True
    stays = True

    def rewrite(self, loop: Script, config: Config, target: Target) -> Script:
        fuser = Fuser(loop.buffers, target, self.setting)
        fuser.check_kernels(steps_of(loop))
        server = Server(loop, config, fuser, stays=True)
        _refuse_profiling(config)
        patience = _patience(server.mailbox.request.count, server.items, target.device)
        launch = server.launch(*mailbox.limits(patience, config.resident.holdoff))
        start = mailbox.start_if_gone(launch, ALIVE, server.tell)
        halt = [server.tell(mailbox.QUIT), Finish()]
        # Some drivers compile at the first launch, which must not count against the spin's limit.
        prologue = [server.tell(mailbox.QUIT), launch, Finish()]
        script = server.script(Lane(server.timed([]), before=start))
        return replace(script, prologue=prologue, epilogue=halt, halt=halt)

    def increments(self, config: Config, target: Target) -> Script:
        _refuse_profiling(config)
        patience, holdoff = mailbox.usual_patience(target.device.is_gpu), config.resident.holdoff
        return mailbox.resident_script(config.memory, patience, holdoff, config.sync.sleep_us)


def _refuse_profiling(config: Config) -> None:
    if config.queue.profiling:
        problem = "a resident kernel's requests are not commands, and have no stamps"
        raise Unsupported(f"{problem}: set queue.profiling=false")


def _patience(slots: int, items: int, device: DeviceInfo) -> int:
    """Fewer polls than of one word, since each takes longer.

    On a CPU they must still outlast a time slice, or the kernel is gone when the host next runs.
    """
    on_a_cpu = CPUS_POLL_COST * min(math.ceil(slots / items), SLOTS_AT_ONCE)
    cost = math.ceil(slots / SLOTS_IN_A_GPUS_POLL) if device.is_gpu else on_a_cpu
    return mailbox.usual_patience(device.is_gpu) // cost


STRATEGY = Resident
