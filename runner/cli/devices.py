"""launchlab devices"""

from runner import backends
from runner.backends.spec import DeviceInfo, Spec
from runner.cli.arguments import Parser
from runner.cli.layout import width, wrapped
from runner.measuring.host.devices import list_devices

INDENT = 14


def _described(device: DeviceInfo, backend: Spec) -> str:
    obstacle = backend.why_unusable(device)
    abilities = f"nothing here: {obstacle}" if obstacle else ", ".join(device.features)
    through = f", through {device.through}" if device.through else ""
    facts = {
        "platform": f"{device.platform_name}, driver {device.driver_version}{through}",
        "id": device.device_id,
        "can do": abilities,
    }
    lines = [f"  {device.device_name} ({device.device_type}, {device.compute_units} compute units)"]
    for name, text in facts.items():
        parts = wrapped(text, width() - INDENT)
        lines.append(f"    {name}".ljust(INDENT) + f"\n{' ' * INDENT}".join(parts))
    return "\n".join(lines)


def main(words: list[str]) -> int:
    Parser("launchlab devices", description="List what each backend sees.").parse_args(words)
    usable = 0
    for backend in (spec for spec in backends.SPECS.values() if "device" not in spec.unused_keys):
        listing = list_devices(backend.name, {})
        print(f"backend={backend.name}" + (f": {listing.reason}" if listing.reason else ""))
        for device in listing.devices:
            usable += not backend.why_unusable(device)
            print(_described(device, backend))
        for problem in listing.skipped if listing.devices else ():
            print(f"  skipped: {problem}")
    if usable:
        print("Choose with device=gpu|cpu|all, device.match=TEXT and device.index=N.")
        print("`launchlab check` tries what each can do.")
    return 0 if usable else 1
