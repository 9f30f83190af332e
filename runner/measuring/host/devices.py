"""Asks a worker which devices there are, and picks those that a cell names."""

import json
from dataclasses import replace

from runner import backends
from runner.backends.spec import DeviceInfo
from runner.measuring.host.process import Worker, WorkerLost
from runner.measuring.records.requests import ListDevices, Reply, Selection
from runner.planning.cells.tasks import Task
from runner.settings.schema import Device

Listings = dict[str, Selection]  # the devices of each backend, under each set of variables


def _ask_for_devices(backend: str, env: dict[str, str], tries: int = 2) -> Reply:
    try:
        with Worker(env) as worker:
            return worker.ask(ListDevices(backend))
    except WorkerLost as lost:
        if tries > 1 and lost.reply.status == "crashed":  # every cell hangs on this one answer
            return _ask_for_devices(backend, env, tries - 1)
        return lost.reply


def list_devices(backend: str, env: dict[str, str]) -> Selection:
    reply = _ask_for_devices(backend, env)
    listing = reply.selection or Selection(reply.status, [], reply.reason)
    if listing.status != "ok" or listing.devices:
        return listing
    reason = backends.SPECS[backend].no_device
    if listing.skipped:
        reason = f"no device is usable: {'; '.join(listing.skipped)}"
    return replace(listing, status="unsupported", reason=reason)


def _matching(devices: list[DeviceInfo], text: str) -> list[DeviceInfo]:
    """By name, and else by vendor, where alone PoCL calls itself that, or by the API beneath."""

    def has_text(*names: str) -> bool:
        return any(text.casefold() in name.casefold() for name in names)

    named = [device for device in devices if has_text(device.platform_name, device.device_name)]
    return named or [device for device in devices if has_text(device.vendor, device.through)]


def _preference(device: DeviceInfo) -> tuple[bool, bool]:
    """GPUs first. Intel's runtime leads the CPU drivers, so that `auto` is the same everywhere."""
    is_other_cpu = device.device_type == "cpu" and "Intel" not in device.platform_name
    return device.device_type != "gpu", is_other_cpu


def choose(devices: list[DeviceInfo], choice: Device) -> list[DeviceInfo]:
    fitting = sorted(_matching(devices, choice.match or ""), key=_preference)
    if choice.name in ("gpu", "cpu"):
        fitting = [device for device in fitting if device.device_type == choice.name]
    elif choice.name == "auto":
        fitting = [device for device in fitting if device.device_type == "gpu"] or fitting
    if choice.name == "all" and choice.index is None:
        return fitting
    return fitting[choice.index or 0 :][:1]


def select(tasks: list[Task], listings: Listings) -> dict[str, Selection]:
    """For each task's `selection`, its devices here, or why it has none. Adds to `listings`."""

    def listed(backend: str, env: dict[str, str]) -> Selection:
        if (key := json.dumps([backend, env])) not in listings:
            listings[key] = list_devices(backend, env)
        return listings[key]

    required = {task.selection for task in tasks if not task.is_optional}
    selections = {}
    for selection, task in {task.selection: task for task in tasks}.items():
        picked = selections[selection] = _picked(listed(task.backend.name, task.env), task)
        # An optional backend is to reach the device that the others measure, not a lesser one.
        if selection not in required and task.choice.name == "auto" and picked.devices:
            reach = (
                choose(listed(name, task.env).devices, task.choice)
                for name in backends.NAMES
                if backends.runs_kernels(name)
            )
            if not _has_gpu(picked.devices) and any(map(_has_gpu, reach)):
                selections[selection] = Selection("unsupported", [], "it does not reach the GPU")
    return selections


def _has_gpu(devices: list[DeviceInfo]) -> bool:
    return any(device.device_type == "gpu" for device in devices)


def _picked(listing: Selection, task: Task) -> Selection:
    if (devices := choose(listing.devices, task.choice)) or not listing.devices:
        return replace(listing, devices=devices)
    asked = " ".join(f"device.{k}={v}".replace(".name", "") for k, v in task.device.items())
    seen = ", ".join(f"{d.device_name} ({d.platform_name})" for d in listing.devices)
    reason = f"no {task.backend.name} device fits {asked}. There is: {seen}"
    return replace(listing, status="unsupported", devices=[], reason=reason)
