"""python -m runner devices"""

from runner.cli.arguments import Parser
from runner.host.devices import list_devices


def main(words: list[str]) -> int:
    Parser("python -m runner devices", description="List what each backend sees.").parse_args(words)
    found = 0
    for backend in ("opencl", "sycl"):
        listing = list_devices(backend, {})
        print(f"backend={backend}" + (f": {listing['reason']}" if "reason" in listing else ""))
        for device in listing["devices"]:
            is_usable = backend == "opencl" or "device" in device["features"]
            abilities = (
                ", ".join(device["features"]) if is_usable else "nothing here: it has no USM"
            )
            found += is_usable
            print(
                f"  {device['device_name']} ({device['device_type']}, {device['compute_units']} "
                "compute units)\n"
                f"    platform  {device['platform_name']}, driver {device['driver_version']}\n"
                f"    id        {device['device_id']}\n"
                f"    can do    {abilities}"
            )
        for problem in listing["skipped"] if listing["devices"] else ():
            print(f"  skipped: {problem}")
    if found:
        print("Choose with device=gpu|cpu|all, device.match=TEXT and device.index=N.")
    return 0 if found else 1
