"""Against a real sshd and a real Slurm, on loopback."""

import os
import re
import shlex
import shutil
import signal
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.runs.schedule.ledger import share_out
from tests.host.test_faulty_cells import faulty
from tests.lab import HOSTS, NODES, processes_with, wait_until
from tests.support import ROOT, assert_complete, cli, kept_rounds, quickened, start, write

pytestmark = pytest.mark.slow

AWKWARD = 'a b; $(touch x) `y` "q" é'


def sweep(intel, folder, *words):
    return "-m", *quickened([*intel, "batch=1,2", *words, f"output={folder}"])


def rounds_on(folder, host):
    return kept_rounds(folder) and (pd.read_parquet(folder / "rounds").host == host).sum()


def hosts_running(marker):
    return [pid for pid, line in processes_with(marker).items() if "-m runner.host" in line]


@given(
    st.dictionaries(st.integers(0, 20), st.sets(st.integers(0, 30), min_size=1).map(sorted)),
    st.integers(1, 60),
)
def test_shares_hold_all_the_work_once(work, count):
    shares = share_out(work, count)
    assert len(shares) <= count
    flat = sorted(
        (number, task) for share in shares for number, tasks in share.items() for task in tasks
    )
    assert flat == sorted((number, task) for number, tasks in work.items() for task in tasks)


def test_ssh_replicates_with_the_users_kernel_and_text(tmp_path, intel, ssh):
    banner = (
        write(
            tmp_path, {"my python; x": f'#!/bin/sh\nprintf "Welcome"\nexec {sys.executable} "$@"\n'}
        )
        / "my python; x"
    )
    banner.chmod(0o755)
    folder = tmp_path / "a run"
    done = cli(
        *sweep(
            intel,
            folder,
            *ssh.overrides(python=banner),
            *faulty(tmp_path),
            f"label={AWKWARD}",
            "rounds=2",
        )
    )
    assert done.returncode == 0, done.stderr
    assert all(f"{host}: answers, with launchlab" in done.stderr for host in HOSTS)
    assert "side by side" in done.stdout
    assert_complete(folder, 4, 2)
    assert set(pd.read_parquet(folder / "summary.parquet").label) == {AWKWARD}
    compared = cli("compare", folder, folder, "--old-host=alpha", "--new-host=beta")
    assert ["host", "alpha", "beta"] in [line.split() for line in compared.stdout.splitlines()]


@pytest.mark.parametrize("alike", [True, False])
def test_ssh_shares_out_and_pools_only_like_hosts(tmp_path, intel, ssh, alike):
    other_cpu = """
        import dataclasses, os
        from runner.measuring.host import provenance
        honest = provenance.describe_host
        provenance.describe_host = lambda names: dataclasses.replace(
            honest(names), cpu=os.environ["LAUNCHLAB_LOCK"]
        )
        """
    python = f'#!/bin/sh\nPYTHONPATH={tmp_path} exec {sys.executable} "$@"\n'
    write(tmp_path, {"python": python, "sitecustomize.py": "" if alike else other_cpu})
    (tmp_path / "python").chmod(0o755)
    words = *ssh.overrides(python=tmp_path / "python"), "launcher.mode=share", "rounds=4"
    assert cli(*sweep(intel, tmp_path / "run", *words)).returncode == 0
    summary = pd.read_parquet(tmp_path / "run/summary.parquet")
    expected = {("alpha+beta", 4)} if alike else {("alpha", 2), ("beta", 2)}
    assert set(zip(summary.host, summary.rounds, strict=True)) == expected


def test_ssh_host_down_then_connection_lost_then_resumed(tmp_path, intel, ssh):
    ssh.stop("beta")
    try:
        done = cli(*sweep(intel, tmp_path, *ssh.overrides(), "rounds=6"))
    finally:
        ssh.boot("beta")
    assert done.returncode == 1
    summary = pd.read_parquet(tmp_path / "summary.parquet").set_index("host")
    assert summary.status["alpha"].tolist() == ["ok", "ok"]
    assert summary.reason["beta"].str.contains("does not answer").all()

    process = start("resume", tmp_path, env={"TEST_MARKER": str(tmp_path)})
    wait_until(lambda: rounds_on(tmp_path, "beta"))
    for pid, line in processes_with(f"TEST_MARKER={tmp_path}").items():
        if line.startswith("ssh "):
            os.kill(pid, signal.SIGKILL)
    assert "beta: lost midway" in process.communicate()[0]
    assert process.returncode == 1
    assert (
        pd.read_parquet(tmp_path / "summary.parquet").query("host == 'beta'").rounds_missing.all()
    )
    wait_until(lambda: not processes_with(ssh.marker("beta")))
    assert cli("resume", tmp_path).returncode == 0
    assert_complete(tmp_path, 4, 6)


def test_ssh_says_how_to_install(tmp_path, intel, ssh):
    done = cli(
        *sweep(intel, tmp_path, *ssh.overrides(["alpha"], python=os.path.realpath(sys.executable)))
    )
    assert done.returncode == 1
    assert f"git -C {shlex.quote(str(ROOT))} archive HEAD | ssh" in done.stderr
    assert "-m pip install" in done.stderr


def test_ssh_ctrl_c_leaves_nothing_even_in_an_endless_kernel(tmp_path, intel, ssh):
    process = start(
        *sweep(
            intel, tmp_path / "run", *ssh.overrides(), *faulty(tmp_path), "kernel.args.mode.value=2"
        )
    )
    wait_until(lambda: "answers" in process.stdout.readline())
    wait_until(lambda: len(processes_with(ssh.marker("alpha"))) > 1)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    assert wait_until(lambda: not any(processes_with(ssh.marker(host)) for host in HOSTS))


def test_slurm_submit_and_collect_later(tmp_path, intel, slurm):
    folder = tmp_path / "100% 'a' $run"
    words = (
        "launcher=slurm",
        "launcher.wait=false",
        "launcher.max_jobs=2",
        "launcher.partition=lab",
        "launcher.constraint=lab",
    )
    effort = "rounds=3", "precision=1000000%"  # whose intervals need three more rounds
    done = cli(*sweep(intel, folder, *words, "launcher.time_min=5", *effort), env=slurm.env)
    assert done.returncode == 0, done.stderr
    assert "of size 2, for any node" in done.stderr
    job = slurm.call("scontrol", "show", "job")
    assert all(text in job for text in ("TimeLimit=00:05:00", "OverSubscribe=NO", "Features=lab"))
    assert cli("resume", folder, env=slurm.env).returncode == 0
    assert_complete(folder, 2, 6, by=["cell_id"])
    assert set(pd.read_parquet(folder / "samples").host) <= set(NODES)


def test_slurm_redoes_a_crashed_job_and_leaves_a_cancelled_one_to_resume(tmp_path, intel, slurm):
    env = slurm.env | {"TEST_MARKER": str(tmp_path)}
    words = "launcher=slurm", "launcher.jobs=1", "launcher.nodelist=[n2]", "rounds=10"
    process = start(*sweep(intel, tmp_path, *words), env=env)
    kept = wait_until(lambda: kept_rounds(tmp_path))
    (crashed,) = hosts_running(f"TEST_MARKER={tmp_path}")
    os.kill(crashed, signal.SIGKILL)
    wait_until(
        lambda: (
            set(hosts_running(f"TEST_MARKER={tmp_path}")) - {crashed}
            and kept_rounds(tmp_path) > kept + 2
        )
    )
    slurm.call("scancel", *slurm.jobs())
    printed = process.communicate()[0]
    assert process.returncode == 1
    assert "ended as FAILED" in printed
    assert "ended as CANCELLED" in printed
    assert cli("resume", tmp_path, env=env).returncode == 0
    assert_complete(tmp_path, 2, 10)
    assert set(pd.read_parquet(tmp_path / "rounds").host) == {"n2"}


def test_slurm_replicates_and_survives_a_lost_node(tmp_path, intel, slurm):
    env = slurm.env | {"TEST_MARKER": str(tmp_path)}
    words = "launcher=slurm", "launcher.mode=replicate", "launcher.nodelist=[n1,n2]", "rounds=5"
    process = start(*sweep(intel, tmp_path, *words), env=env)
    wait_until(lambda: rounds_on(tmp_path, "n2"))
    slurm.stop("n2", signal.SIGKILL)
    try:
        slurm.call("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
        for pid in processes_with("SLURMD_NODENAME=n2").keys() & hosts_running(
            f"TEST_MARKER={tmp_path}"
        ):
            os.kill(pid, signal.SIGKILL)
        printed = process.communicate()[0]
    finally:
        slurm.boot("n2")
    assert process.returncode == 1, printed
    assert "NODE_FAIL" in printed
    assert rounds_on(tmp_path, "n1") == 10
    assert cli("resume", tmp_path, env=env).returncode == 0
    assert_complete(tmp_path, 4, 5)


def test_slurm_ctrl_c_leaves_no_job(tmp_path, intel, slurm):
    process = start(
        *sweep(intel, tmp_path, "launcher=slurm", "rounds=20"),
        env=slurm.env | {"TEST_MARKER": str(tmp_path)},
    )
    wait_until(lambda: kept_rounds(tmp_path))
    assert slurm.jobs("--states=PENDING")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert not slurm.jobs("--states=PENDING,RUNNING")
    wait_until(lambda: not processes_with(f"TEST_MARKER={tmp_path}"))


def test_slurm_refusal_is_passed_on(tmp_path, intel, slurm):
    done = cli(
        *sweep(intel, tmp_path, "launcher=slurm", "launcher.partition=absent"), env=slurm.env
    )
    assert (done.returncode, "nvalid partition" in done.stderr) == (2, True)


def test_slurm_says_why_a_job_waits(tmp_path, intel, slurm):
    slurm.call("scontrol", "update", "PartitionName=lab", "MaxTime=10")
    try:
        words = "launcher=slurm", "launcher.time_min=11"
        done = cli(*sweep(intel, tmp_path / "long", *words), env=slurm.env, timeout=60)
    finally:
        slurm.call("scontrol", "update", "PartitionName=lab", "MaxTime=UNLIMITED")
    assert (done.returncode, slurm.jobs()) == (2, [])
    assert "launcher.time_min" in done.stderr
    assert "PartitionTimeLimit" in done.stderr

    words = "launcher=slurm", "launcher.options=[--hold,--job-name=mine]"
    process = start(*sweep(intel, tmp_path / "held", *words), env=slurm.env)
    wait_until(lambda: "waits: JobHeldUser" in process.stdout.readline())
    slurm.call("scontrol", "release", *slurm.jobs())
    process.communicate()
    assert_complete(tmp_path / "held", 2, 1, by=["cell_id"])


def wrapped(tmp_path, slurm, bodies):
    """An environment in which some of Slurm's commands are shell scripts around the real ones."""
    for name, body in bodies.items():
        real = shutil.which(name, path=slurm.env["PATH"])
        write(tmp_path / "bin", {name: f"#!/bin/bash\nreal={real}\n{body}\n"})
        (tmp_path / "bin" / name).chmod(0o755)
    return slurm.env | {"PATH": f"{tmp_path / 'bin'}:{slurm.env['PATH']}"}


def test_slurm_gives_up_on_an_invalid_node(tmp_path, intel, slurm):
    env = wrapped(tmp_path, slurm, {"sinfo": '$real "$@" | sed "s/^n2 .*/n2 inval/"'})
    words = "launcher=slurm", "launcher.mode=replicate", "launcher.nodelist=[n2]"
    done = cli(*sweep(intel, tmp_path / "run", *words, "launcher.options=[--hold]"), env=env)
    assert (done.returncode, slurm.jobs()) == (1, [])
    assert "n2: the node is inval" in done.stderr


# --clusters needs an accounting database. These stand in: only with the flag is the cluster seen.
FAR = """
for word; do shift; [[ $word = --clusters=far ]] && far=1 || set -- "$@" "$word"; done
[[ $far ]] || exit 0
case $0 in
  *sbatch) echo "$($real "$@");far" ;;
  *) echo "CLUSTER: far"; $real "$@" ;;
esac"""


def test_slurm_watches_and_cancels_on_another_cluster(tmp_path, intel, slurm):
    env = wrapped(tmp_path, slurm, dict.fromkeys(("sbatch", "squeue", "sinfo", "scancel"), FAR))
    words = "launcher=slurm", "launcher.options=[--clusters=far]"
    done = cli(*sweep(intel, tmp_path / "run", *words, "rounds=2"), env=env)
    assert done.stderr.count("submitted array") == 1
    assert set(re.findall(r"of (\d+) measured", done.stderr)) == {"4"}
    assert_complete(tmp_path / "run", 2, 2, by=["cell_id"])

    words = "launcher=slurm", "launcher.options=[--clusters=far,--hold]"
    process = start(*sweep(intel, tmp_path / "held", *words), env=env)
    wait_until(lambda: "waits" in process.stdout.readline())
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert not slurm.jobs()


def test_slurm_does_not_submit_again_what_it_cannot_see(tmp_path, intel, slurm):
    env = wrapped(tmp_path, slurm, {"sbatch": "echo '999999;elsewhere'"})
    done = cli(*sweep(intel, tmp_path / "run", "launcher=slurm"), env=env)
    assert (done.returncode, done.stderr.count("submitted array")) == (1, 1)
    assert "--clusters=NAME" in done.stderr
