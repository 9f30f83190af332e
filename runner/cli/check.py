"""launchlab check"""

import os
import tempfile
from pathlib import Path

import yaml
from hydra.core.override_parser.types import Quote, QuotedString

from runner import backends
from runner.analysis.finding import Finding, Tag
from runner.analysis.results import Results
from runner.analysis.rows import Row, grouped, present
from runner.analysis.table import Table
from runner.cli.arguments import Parser
from runner.cli.progress import progress_display
from runner.errors import RunError
from runner.measuring.host.devices import choose, list_devices
from runner.planning.plan import make_plan
from runner.report.exports import markdown_table
from runner.runs.schedule import sweep
from runner.settings.schema import Device

CASES = Path(__file__).parent / "capabilities"
ANSWERS = {"ok": "yes", "unsupported": "no"}  # any other status is a failure
REASON_LENGTH = 300
FACTS = ("os_kernel", "cpu", "versions.")  # of the provenance; none of them names the host


def main(words: list[str]) -> int:
    parser = Parser("launchlab check", description="Try each capability of each device.")
    parser.add_argument("--device", metavar="TEXT", help="only devices that match, as device.match")
    match = parser.parse_args(words).device
    usable, left_out = _usable_devices(match)
    if not usable:
        raise RunError(f"there is no device to check. {' '.join(left_out)}")
    overrides = [
        "experiment=capabilities",
        f"backend={','.join(sorted({name for name, _ in usable}))}",
    ]
    with tempfile.TemporaryDirectory(prefix="launchlab-") as folder:
        overrides += [_literal("output", f"{folder}/run")]
        overrides += [_literal("device.match", match)] if match else []
        plan = make_plan(overrides, CASES, multirun=True)
        with progress_display() as progress:
            results = Results([sweep.start(plan, progress).path])
    cases = yaml.safe_load(CASES.joinpath("experiment/capabilities.yaml").read_text())
    labels = [case["label"] for case in cases["sweep"]["cases"]]
    rows = [row for row in results.rows if (row.backend, row.device_slot) in usable]
    devices = _by_device(rows)
    tables = _devices(devices, results, left_out), *_answers(devices, labels)
    print("\n".join(line for table in tables for line in markdown_table(table)).strip())
    return int(any(row.status not in ANSWERS for row in rows))


def _literal(key: str, text: str) -> str:
    """An override whose text is no sweep, whatever it holds."""
    return f"{key}={QuotedString(text, Quote.single).with_quotes()}"


def _usable_devices(match: str | None) -> tuple[set[tuple[str, str]], list[str]]:
    """The backend and slot of each, and a sentence on everything else that was looked for."""
    usable, left_out = set(), []
    for spec in (spec for spec in backends.SPECS.values() if "device" not in spec.unused_keys):
        listing = list_devices(spec.name, {})
        left_out += [f"{spec.title} skips a device: {problem}." for problem in listing.skipped]
        if not (devices := choose(listing.devices, Device("all", match))):
            left_out.append(f"{spec.title}: {listing.reason or f'no device matches {match}'}.")
        for device in devices:
            if obstacle := spec.why_unusable(device):
                left_out.append(f"{spec.title} cannot use {device.device_name}: {obstacle}.")
            else:
                usable.add((spec.name, device.device_slot))
    return usable, left_out


def _by_device(rows: list[Row]) -> dict[str, list[Row]]:
    """Each under a heading for its column."""
    devices = grouped(rows, lambda r: (backends.NAMES.index(r.backend), present(r.device_slot)))
    return {
        f"{number}: {backends.SPECS[devices[key][0].backend].title}": devices[key]
        for number, key in enumerate(sorted(devices), 1)
    }


def _devices(devices: dict[str, list[Row]], results: Results, left_out: list[str]) -> Table:
    def described(heading: str, rows: list[Row]) -> list[str]:
        clock = next((f"{row.clock_mhz:.0f} MHz" for row in rows if row.clock_mhz), "")
        names = rows[0].device_name, rows[0].platform_name, rows[0].driver_version
        return [heading, *(name or "" for name in names), clock]

    facts = (fact for fact in results.provenance if fact.key.startswith(FACTS) and fact.value)
    system = ", ".join(f"{f.key.removeprefix('versions.')} {f.value}" for f in facts)
    header = ["column", "device", "platform", "driver", "clock"]
    body = [described(*device) for device in devices.items()]
    notes = [Finding(Tag.DEVICE, text) for text in (system, *map(_for_others, left_out))]
    return Table("Devices", header, body, len(header), notes)


def _answers(devices: dict[str, list[Row]], labels: list[str]) -> tuple[Table, Table]:
    """What each device can do, and the numbered reasons for what it cannot."""
    reasons: dict[str, int] = {}

    def answer(row: Row | None) -> str:
        if row is None:
            return ""
        if row.status == "ok":
            return _success(row)
        number = reasons.setdefault(_for_others(present(row.reason)), len(reasons) + 1)
        return f"{ANSWERS.get(row.status, row.status.upper())} ({number})"

    labelled = [{row.label: row for row in rows} for rows in devices.values()]
    body = [[label, *(answer(rows.get(label)) for rows in labelled)] for label in labels]
    body = [row for row in body if any(row[1:])]
    numbered = [[str(number), reason] for reason, number in reasons.items()]
    return (
        Table("Capabilities", ["capability", *devices], body, 1 + len(devices)),
        Table("Reasons", ["number", "reason"], numbered, 2),
    )


def _success(row: Row) -> str:
    remarks = [] if row.verified else ["unverified"]
    if row.memory == "coherent":  # which is another allocation on each driver
        remarks.append(present(row.allocation))
    if row.invalid_stamps:
        remarks.append(f"{row.invalid_stamps} of {row.profiled_commands} stamps invalid")
    return ", ".join([ANSWERS["ok"], *remarks])


def _for_others(reason: str) -> str:
    """On one line, and without the user's name."""
    home = os.path.expanduser("~").rstrip("/")
    text = " ".join((reason.replace(f"{home}/", "~/") if home else reason).split())
    return text if len(text) <= REASON_LENGTH else f"{text[:REASON_LENGTH]}…"
