"""A real sshd and a real two-node Slurm cluster on loopback, with throwaway keys and configs."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATH = f"{os.environ['PATH']}:/usr/sbin"
HOSTS, NODES = ("alpha", "beta"), ("n1", "n2")


def lacks(*programs):
    """Why these servers cannot be started here, if they cannot."""
    if os.geteuid():
        return "starting the servers needs root"
    absent = [name for name in programs if not shutil.which(name, path=PATH)]
    return f"not installed: {', '.join(absent)}" if absent else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def processes_with(marker):
    """Live processes whose environment has this text, as {pid: command line}."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker.encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
    return found


class Servers:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="lab-"))
        self.folder.chmod(0o755)
        self.env = dict(os.environ, PATH=PATH)
        self.running = {}

    def start(self, name, program, *arguments):
        with (self.folder / f"{name}.log").open("a") as log:
            command = [shutil.which(program, path=PATH), *map(str, arguments)]
            self.running[name] = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def stop(self, name, number=signal.SIGTERM):
        process = self.running.pop(name)
        process.send_signal(number)
        process.wait()

    def call(self, *command):
        return subprocess.run(command, env=self.env, capture_output=True, text=True).stdout

    def close(self):
        for name in reversed(list(self.running)):
            self.stop(name)
        shutil.rmtree(self.folder)


class Ssh(Servers):
    """Each host has a server and a timing lock of its own, as separate machines would."""

    NEEDS = ("sshd", "ssh", "ssh-keygen")

    def __init__(self):
        super().__init__()
        folder = self.folder
        Path("/run/sshd").mkdir(exist_ok=True)
        for key in ("server", "client"):
            self.call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        self.ports = {host: free_port() for host in HOSTS}
        (folder / "known").write_text(f"lab {(folder / 'server.pub').read_text()}")
        self.config = folder / "ssh config"
        self.config.write_text(
            "".join(f"Host {host}\n Port {port}\n" for host, port in self.ports.items())
            + f"Host *\n HostName 127.0.0.1\n User {getpass.getuser()}\n HostKeyAlias lab\n"
            f" IdentityFile {folder}/client\n IdentitiesOnly yes\n StrictHostKeyChecking yes\n"
            f" UserKnownHostsFile {folder}/known\n"
        )
        for host in HOSTS:
            self.boot(host)

    def marker(self, host):
        return f"LAUNCHLAB_LOCK={self.folder}/{host}.lock"

    def boot(self, host):
        config = self.folder / f"{host}.conf"
        config.write_text(
            f"ListenAddress 127.0.0.1:{self.ports[host]}\nHostKey {self.folder}/server\nPidFile "
            "none\n"
            f"AuthorizedKeysFile {self.folder}/client.pub\nStrictModes no\nPasswordAuthentication "
            "no\n"
            f"SetEnv {self.marker(host)}\n"
        )
        self.start(host, "sshd", "-D", "-e", "-f", config)
        wait_until(lambda: "up" in self.call("ssh", "-F", self.config, host, "echo up"))

    def overrides(self, hosts=HOSTS, python=sys.executable):
        where = f"launcher.hosts=[{','.join(hosts)}]", f"launcher.ssh_config={self.config}"
        return ["launcher=ssh", *where, f"launcher.python={python}"]


class Slurm(Servers):
    """No accounting, as on many small clusters."""

    NEEDS = ("munged", "slurmctld", "slurmd", "sbatch")

    def __init__(self):
        super().__init__()
        folder, name = self.folder, socket.gethostname().partition(".")[0]
        key = folder / "munge.key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
        self.start("munge", "munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_until((folder / "munge").exists)
        nodes = (
            f"NodeName={n} NodeHostname={name} NodeAddr=127.0.0.1 Port={free_port()} Features=lab"
            for n in NODES
        )
        settings = (
            *(
                "ClusterName=lab",
                f"SlurmctldHost={name}(127.0.0.1)",
                f"SlurmctldPort={free_port()}",
            ),
            *("SlurmUser=root", f"AuthInfo=socket={folder}/munge", f"StateSaveLocation={folder}"),
            *(
                f"SlurmdSpoolDir={folder}/%n",
                f"SlurmdPidFile={folder}/%n.pid",
                f"SlurmctldPidFile={folder}/pid",
            ),
            *("ProctrackType=proctrack/linuxproc", "TaskPlugin=task/none", "MpiDefault=none"),
            "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny",
            "SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0",
            *(
                "SlurmdParameters=config_overrides",
                "ReturnToService=1",
                "KillWait=2",
                "MaxArraySize=50",
            ),
            *nodes,
            "PartitionName=lab Nodes=ALL Default=YES State=UP",
        )
        (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
        self.env["SLURM_CONF"] = str(folder / "slurm.conf")
        self.start("controller", "slurmctld", "-D")
        for node in NODES:
            self.boot(node)

    def boot(self, node):
        self.start(node, "slurmd", "-D", "-N", node)

        def is_idle():
            state = self.call("sinfo", "--noheader", "--format=%T", f"--nodes={node}").strip()
            if state.startswith("down"):
                self.call("scontrol", "update", f"NodeName={node}", "State=RESUME")
            return state == "idle"

        wait_until(is_idle)

    def jobs(self, *options):
        return self.call("squeue", "--noheader", "--array", "--format=%i", *options).split()

    def close(self):
        self.call("scancel", "--partition=lab")
        wait_until(lambda: not self.jobs("--states=RUNNING"))
        super().close()
