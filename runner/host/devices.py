"""Asks a worker which devices there are, and picks those that a cell names."""

import json

from runner.config.cells import Task
from runner.config.schema import Device
from runner.host.process import Worker, WorkerLost
from runner.worker.records import Record

NO_DRIVER = (
    'no driver was found. For a CPU device, install the cpu extra (pip install ".[cpu]") or '
    "your system's PoCL (pocl-opencl-icd); for a GPU, its vendor's OpenCL driver"
)


def _ask_for_devices(backend: str, env: dict[str, str], tries: int = 2) -> Record:
    try:
        with Worker(env) as worker:
            return worker.ask({"do": "list", "backend": backend})
    except WorkerLost as lost:
        if tries > 1 and lost.result["status"] == "crashed":  # every cell hangs on this one answer
            return _ask_for_devices(backend, env, tries - 1)
        return dict(lost.result)


def list_devices(backend: str, env: dict[str, str]) -> Record:
    """A status, with the devices or a reason, and why any device was skipped."""
    listing: Record = {"devices": [], "skipped": []} | _ask_for_devices(backend, env)
    if listing["status"] == "ok" and not listing["devices"]:
        reason = f"no device is usable: {'; '.join(listing['skipped'])}"
        listing |= {"status": "unsupported", "reason": reason if listing["skipped"] else NO_DRIVER}
    return listing


def _matching(devices: list[Record], text: str) -> list[Record]:
    """By name, and else by vendor, which is the one place where PoCL calls itself that."""
    for keys in (("platform_name", "device_name"), ("vendor",)):
        if found := [d for d in devices if any(text in d[key].casefold() for key in keys)]:
            return found
    return []


def choose(devices: list[Record], choice: Device) -> list[Record]:
    found = _matching(devices, (choice.match or "").casefold())
    # Intel's CPU runtime comes before other CPU drivers, so that `auto` means the same everywhere.
    found.sort(
        key=lambda d: (
            d["device_type"] != "gpu",
            d["device_type"] == "cpu" and "Intel" not in d["platform_name"],
        )
    )
    if choice.name in ("gpu", "cpu"):
        found = [device for device in found if device["device_type"] == choice.name]
    elif choice.name == "auto":
        found = [device for device in found if device["device_type"] == "gpu"] or found
    if choice.name == "all" and choice.index is None:
        return found
    return found[choice.index or 0 :][:1]


def select(tasks: list[Task]) -> dict[str, Record]:
    """For each task's `selection`, its devices here, or why it has none."""
    listings: dict[str, Record] = {}
    selections = {}
    for selection, task in {task.selection: task for task in tasks}.items():
        backend, env = task.settings["backend"], task.settings.get("env", {})
        if (key := json.dumps([backend, env])) not in listings:
            listings[key] = list_devices(backend, env)
        listing = listings[key]
        selections[selection] = listing | {"devices": choose(listing["devices"], task.choice)}
        if listing["devices"] and not selections[selection]["devices"]:
            asked = " ".join(f"device.{k}={v}".replace(".name", "") for k, v in task.device.items())
            seen = ", ".join(
                f"{d['device_name']} ({d['platform_name']})" for d in listing["devices"]
            )
            reason = f"no {backend} device fits {asked}. There is: {seen}"
            selections[selection] |= {"status": "unsupported", "reason": reason}
    return selections
