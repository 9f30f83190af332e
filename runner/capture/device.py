"""Finds the program's device among launchlab's."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from runner.backends.spec import DeviceInfo
from runner.capture.stretches import Stretch
from runner.errors import RunError
from runner.measuring.host import devices
from runner.planning.cells.schema import FIELDS
from runner.settings.keys.trees import Tree
from runner.settings.schema import Device


class ChosenDevice(NamedTuple):
    """A device, and the keys that pick it."""

    device: DeviceInfo
    keys: Tree


def device_of(stretch: Stretch, say: Callable[[str], None]) -> ChosenDevice:
    queues = stretch.trace.notes.queues
    names = Counter(queues[c.queue].device.strip() for c in stretch.commands if c.queue in queues)
    name = max(names, key=names.__getitem__, default="")
    if len(names) > 1:
        say(f"note: the loop uses several devices, and a sequence has one. That is {name}.")
    listing = devices.list_devices(FIELDS["backend"].default, {})
    # One device's name may be a part of another's.
    for index, device in enumerate(devices.choose(listing.devices, Device("all", name))):
        if device.device_name.strip() == name:
            return ChosenDevice(device, {"match": name} | ({"index": index} if index else {}))
    for device in devices.choose(listing.devices, Device()):
        say(f"note: launchlab does not find the program's {name}, and takes {device.device_name}.")
        return ChosenDevice(device, {})
    raise RunError(f"launchlab finds no OpenCL device: {listing.reason}")
