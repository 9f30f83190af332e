"""Runs jobs through the system's OpenSSH client. A job's output is its journal."""

import contextlib
import dataclasses
import json
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse

from runner.errors import UsageError
from runner.measuring.host import delivery
from runner.measuring.records.jobs import Job
from runner.runs.schedule.collector import Collector
from runner.runs.schedule.ledger import share_out
from runner.settings.schema import Launcher

POLL_S = 0.1
# Set only where the user's config leaves them off: without them a dead host would hang the sweep.
WATCHDOGS = {
    "serveraliveinterval 0": "ServerAliveInterval=15",
    "connecttimeout none": "ConnectTimeout=15",
}
NOT_INSTALLED = ("No module named", "it has launchlab", "No package metadata")
EXTRAS = "[cpu,sycl,cuda]"


def require_client() -> None:
    if not shutil.which("ssh"):
        raise UsageError("launcher=ssh: there is no ssh on PATH. Install the OpenSSH client.")


def _client(launcher: Launcher) -> list[str]:
    return ["ssh", *(["-F", launcher.ssh_config] if launcher.ssh_config else [])]


class _Connection:
    def __init__(self, collector: Collector, job: Job) -> None:
        assert job.host is not None
        self.host, self.launcher = job.host, collector.folder.plan.launcher
        self.journal = collector.new_journal()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the connection)
        client = _client(self.launcher)
        settings = subprocess.run(
            [*client, "-G", "--", self.host], capture_output=True, check=False
        )
        unset = settings.stdout.decode(errors="replace").splitlines()
        options = [
            "BatchMode=yes",
            *(option for line, option in WATCHDOGS.items() if line in unset),
        ]
        remote = f"exec {_remote_python(self.launcher)} -m runner.host"
        with self.journal.path.open("ab") as output:
            self._process = subprocess.Popen(
                [*client, "-T", *(f"-o{option}" for option in options), "--", self.host, remote],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=self._errors,
                bufsize=0,
                start_new_session=True,
            )
        threading.Thread(target=self._send, args=[job], daemon=True).start()

    def _send(self, job: Job) -> None:
        """The input then stays open. Its end, even through our death, stops the remote job."""
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):
            for piece in delivery.packed(job):
                rest = memoryview(piece)
                while rest:
                    rest = rest[self._process.stdin.write(rest) :]

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def hang_up(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def close(self) -> None:
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()
        self._errors.close()

    def problem(self) -> str:
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        detail = lines[-1] if lines else f"ssh ended with status {self._process.returncode}"
        if self.journal.host is not None:
            return f"lost midway ({detail})"
        if any(sign in detail for sign in NOT_INSTALLED):
            return (
                f"needs this launchlab ({detail}). Install it: "
                f"{_installer(self.launcher, self.host)}"
            )
        if self._process.returncode in (126, 127):
            return f"cannot start Python ({detail}). Set launcher.python."
        return f"does not answer ({detail})"


def _remote_python(launcher: Launcher) -> str:
    python = launcher.python or "python3"
    return f"~/{shlex.quote(python[2:])}" if python.startswith("~/") else shlex.quote(python)


def _installer(launcher: Launcher, host: str) -> str:
    """A command that installs there what is installed here."""
    # In a checkout, the build's own metadata is found first, and does not say where it came from.
    origins = (
        package.read_text("direct_url.json") for package in metadata.distributions(name="launchlab")
    )
    origin = json.loads(next(filter(None, origins), "{}"))
    url, ssh = origin.get("url", ""), [*_client(launcher), host]
    source, pip = Path(unquote(urlparse(url).path)), f"{_remote_python(launcher)} -m pip install"
    commit = origin.get("vcs_info", {}).get("commit_id")
    if commit and not url.startswith("file:"):
        return shlex.join([*ssh, f"{pip} {shlex.quote(f'launchlab{EXTRAS} @ git+{url}@{commit}')}"])
    if source.suffix == ".whl":
        wheel = shlex.quote(source.name)
        remote = f"cat > {wheel} && {pip} --force-reinstall ./{wheel}'{EXTRAS}'"
        return f"{shlex.join([*ssh, remote])} < {shlex.quote(str(source))}"
    remote = f"mkdir -p launchlab && tar -xC launchlab && {pip} './launchlab{EXTRAS}'"
    archive = ["git", "-C", str(source) if url else "CHECKOUT", "archive", commit or "HEAD"]
    return f"{shlex.join(archive)} | {shlex.join([*ssh, remote])}"


def _run(collector: Collector, jobs: list[Job]) -> list[str]:
    """The hosts that finished their job."""
    finished = []
    with contextlib.ExitStack() as stack:
        connections = [
            stack.enter_context(contextlib.closing(_Connection(collector, j))) for j in jobs
        ]
        for connection in connections:
            stack.callback(connection.hang_up)  # all at once, before any is waited for
        while connections:
            time.sleep(POLL_S)
            for connection in list(connections):
                has_ended, journal = connection.has_ended(), connection.journal
                collector.absorb_remote(journal)
                if journal.is_finished:
                    finished.append(connection.host)
                elif has_ended and not journal.is_refused:
                    collector.lose(connection.host, connection.problem())
                if has_ended or journal.is_finished or journal.is_refused:
                    connection.hang_up()
                    connections.remove(connection)
                    collector.discard(journal)
                    journal.clear()
    return sorted(finished)


def launch(collector: Collector) -> None:
    require_client()
    collector.absorb_leftovers()
    ledger, hosts = collector.ledger, collector.folder.plan.launcher.hosts
    jobs = [ledger.job(host, work) for host in hosts if (work := ledger.missing(host))]
    ready = _run(
        collector, [dataclasses.replace(job, work={}, done=set(), inputs={}) for job in jobs]
    )
    equipped = []
    for host in ready:
        known = collector.folder.host(host)
        names = {d.device_name for s in known.selections.values() for d in s.devices}
        if names:
            equipped.append(host)
        version, devices = known.provenance.versions["launchlab"], ", ".join(sorted(names))
        collector.progress.say(
            f"{host}: answers, with launchlab {version} and {devices or 'no device'}"
        )
    if not ledger.is_shared:
        _run(collector, [job for job in jobs if job.host in ready])
    elif equipped:
        shares = zip(equipped, share_out(ledger.missing(None), len(equipped)), strict=False)
        _run(collector, [ledger.job(host, work) for host, work in shares])
