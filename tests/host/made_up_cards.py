"""Intel and AMD GPUs, which we lack, as sysfs trees that keep the rules of Linux's drivers."""

import errno
import re
from pathlib import Path

from runner.measuring.worker import sysfs
from tests.support import write

ADDRESS = "0000:00:02.0"
STEP_MHZ = 50
RENDER = {"act": 450, "min": 300, "max": 1100, "boost": 1300, "RPn": 300, "RP0": 1300}
MEDIA = {"act": 0, "min": 100, "max": 900, "boost": 900, "RPn": 100, "RP0": 900}


def _gt(pattern, clocks):
    return {pattern.format(name): mhz for name, mhz in clocks.items()}


def _xe_gt(number, clocks):
    known = {name.lower(): mhz for name, mhz in clocks.items() if name != "boost"}
    return _gt(f"tile0/gt{number}/freq0/{{}}_freq", known)


OLD_I915 = _gt("drm/card1/gt_{}_freq_mhz", RENDER)
OLD_I915 |= {"drm/card1/power/rc6_residency_ms": 70, "power_state": "D0"}
AMD = {"hwmon/hwmon3/freq1_input": 450_000_000, "power_dpm_force_performance_level": "auto"}
CARDS = {
    "i915 before 5.19": OLD_I915,
    "i915 with a media GT": OLD_I915
    | _gt("drm/card1/gt/gt0/rps_{}_freq_mhz", RENDER)
    | _gt("drm/card1/gt/gt1/rps_{}_freq_mhz", MEDIA)
    | {"drm/card1/gt/gt0/rc6_residency_ms": 70, "drm/card1/power/rc6_residency_ms": 5},
    "xe": _xe_gt(0, RENDER)
    | _xe_gt(1, MEDIA)
    | {"tile0/gt0/gtidle/idle_residency_ms": 70, "tile0/gt0/gtidle/idle_status": "gt-c6"},
    "amdgpu": AMD | {"hwmon/hwmon3/power1_average": 35_000_000},
    "amdgpu since 6.6": AMD | {"hwmon/hwmon3/power1_input": 35_000_000},
    "amdgpu with a mute average": AMD
    | {"hwmon/hwmon3/power1_average": "", "hwmon/hwmon3/power1_input": 35_000_000},
}
LIMIT = re.compile(r"min|max|boost")
plain_write = Path.write_text


class MadeUpCard:
    """`refused` are the numbers, from 0, of the writes that fail for no reason of their own."""

    def __init__(self, root, monkeypatch, kind, refused=()):
        files = {name: f"{value}\n" for name, value in CARDS[kind].items()}
        self.folder = write(root / ADDRESS, files)
        (self.folder / "driver").symlink_to(root / kind.split()[0])
        monkeypatch.setattr(sysfs, "PCI_DEVICES", root)
        monkeypatch.setattr(Path, "write_text", lambda *given, **how: self._write(*given, **how))
        self.card = sysfs.find_card(ADDRESS)
        self.refused, self.writes = refused, 0

    def limits(self):
        return tuple(map(self.card.number, ("min", "max", "boost")))

    def files(self):
        found = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_text() for path in found}

    def _write(self, path, text, **how):
        if self.folder not in path.parents:
            return plain_write(path, text, **how)
        self.writes += 1
        if self.writes - 1 in self.refused:
            raise OSError(errno.EIO, "Input/output error", str(path))
        # A file of the card's writes to each GT in turn, and stops at the first that refuses.
        of_each_gt = sorted(path.parent.glob(f"gt/gt*/{path.name.replace('gt_', 'rps_')}"))
        for file in of_each_gt or [path]:
            _set_limit(file, round(int(text) / STEP_MHZ) * STEP_MHZ)


def _set_limit(file, mhz):
    def of_this_gt(name):
        is_xe = not file.name.endswith("_mhz")
        other = LIMIT.sub(name.lower() if is_xe else name, file.name)
        return int(file.with_name(other).read_text())

    limit = LIMIT.search(file.name)[0]
    low = of_this_gt("min" if limit == "max" else "RPn")
    high = of_this_gt("max" if limit == "min" else "RP0")
    if not low <= mhz <= high:
        raise OSError(errno.EINVAL, "Invalid argument", str(file))
    plain_write(file, f"{mhz}\n")
