"""What a strategy is: one value of the key `dispatch`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from runner.backends.spec import DeviceInfo, Spec
from runner.errors import Unsupported
from runner.script.script import Lane, Script
from runner.script.steps import Step
from runner.settings.inputs.files import StoredFiles
from runner.settings.schema import Config
from runner.strategies import access, waits

Scalars = Callable[[str], float]  # the host's, by name, as a sample has left them


def _without_a_device(*_: object) -> Scalars:
    raise Unsupported("its steps follow from a run on the device")


@dataclass(frozen=True)
class Target:
    """What a script is made for: a device, its backend, and the files that the cell names."""

    device: DeviceInfo
    backend: Spec
    inputs: StoredFiles
    cache_bytes: Callable[[], int] = lambda: 0  # asked only for `cache=cold`, since that takes long
    rehearse: Callable[[Script, Config], Scalars] = _without_a_device  # runs a few samples


class Strategy(ABC):
    """One way to get commands to the device. It turns a script into another, and calls no driver.

    A subclass needs only `rewrite`. Where several things stand in its way, it names the one that
    the user can do least about: first the device, then the kernels, the loop, and last the keys.
    """

    position: ClassVar[int] = 100  # among the strategies, in lists
    advice: ClassVar[str | None] = None  # what a program does to use it, as in "record the ..."
    section: ClassVar[str | None] = None  # the key of settings that only its cells have
    unused_keys: ClassVar[tuple[str, ...]] = ()  # those that mean nothing in a loop's cell
    works_in_place: ClassVar[bool] = False  # whether the host must reach the data directly
    enqueues_ahead: ClassVar[bool] = False  # whether its commands are enqueued before the sample
    # Whether it lays each launch down beforehand. They cannot overlap then, and count as steps.
    records: ClassVar[bool] = False
    # Whether a kernel stays and serves requests. Those are no commands, and the host spins.
    stays: ClassVar[bool] = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.setting = f"dispatch={name}"  # for messages

    @abstractmethod
    def rewrite(self, loop: Script, config: Config, target: Target) -> Script:
        """A user's loop, which has one lane with only timed steps. Raises Unsupported.

        Most strategies call `access.rewrite` before their own part, and `waits.rewrite` after it.
        """

    def increments(self, config: Config, target: Target) -> Script | None:
        """The round trip of one word through `increment`, if it has its own kernel for that."""
        return None


class Submitting(Strategy):
    """A strategy that leaves the kernels as they are, and so can also serve a plain launch.

    The protocols that time only launches or one word call `submit`. They need no rewrite, and no
    reference to check one against. A subclass may leave `rewrite` to do just what `sync` and
    `access` ask.
    """

    def rewrite(self, loop: Script, config: Config, target: Target) -> Script:
        return waits.rewrite(access.rewrite(loop, config), config)

    def submit(self, steps: Sequence[Step], config: Config, queues: int) -> Lane:
        """Commands and flushes, with no part for the host between them. A wait follows `timed`."""
        return Lane(steps)
