"""Against a real one-node Slurm on loopback, which this file starts and stops."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from helpers import outcomes

pytestmark = pytest.mark.skipif(not os.environ.get("BENCH_TEST_SLURM"), reason="run `tox -e slurm`")

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=small Nodes={host} Default=YES State=UP
"""


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture
def cluster(monkeypatch):
    with tempfile.TemporaryDirectory() as home, socket.socket() as first, socket.socket() as second:
        ports = [each.bind(("127.0.0.1", 0)) or each.getsockname()[1] for each in (first, second)]
        first.close()
        second.close()
        host, key = socket.gethostname().partition(".")[0], Path(home, "munge.key")
        Path(home, "slurm.conf").write_text(CONFIGURATION.format(host=host, home=home, ports=ports))
        key.write_bytes(os.urandom(128))
        key.chmod(0o400)
        monkeypatch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        files = [
            f"--{option}={home}/munge.{name}"
            for option, name in (("key-file", "key"), ("socket", "socket"), ("pid-file", "pid"), ("seed-file", "seed"))
        ]
        daemons = [subprocess.Popen(["munged", "--foreground", "--force", *files])]
        try:
            wait_for(Path(home, "munge.socket").exists)
            daemons += [subprocess.Popen([name, "-D"]) for name in ("slurmctld", "slurmd")]
            wait_for(lambda: "idle" in output_of("sinfo"), 30)
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def test_same_records_as_a_local_run_even_after_pre_emption(cluster, cli, tmp_path, monkeypatch):
    arguments = [
        "run",
        "--suite",
        "white-box",
        "--device",
        "cpu",
        "--set",
        "method=lotos",
        "--set",
        "attack=pgd",
        "--set",
        "eps=0.1",
    ]
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "local-cache"))
    assert cli(*arguments, "--workers", 1, "--out", "local").status == 0
    monkeypatch.setenv("BENCH_CACHE", str(cache := tmp_path / "slurm-cache"))
    options = ["--executor", "slurm", "--partition", "small", "--time", "10", "--gpus", "0", "--out", "slurm"]
    with subprocess.Popen([sys.executable, "-m", "bench", *arguments, *options]) as run:
        wait_for(lambda: list(cache.glob("models/*/resume.safetensors")))
        job = output_of("squeue", "--noheader", "--format=%i").split()[0]
        subprocess.run(["scancel", "--signal=USR2", job], check=True)  # the warning that Slurm sends first
        wait_for(lambda: "Restarts=1" in output_of("scontrol", "show", "job", job))
        wait_for(lambda: "PENDING" in output_of("squeue", "--job", job, "--format=%T"))
        subprocess.run(["scontrol", "update", f"job={job}", "StartTime=now"], check=True)
        assert run.wait(400) == 0
    assert outcomes("slurm") == outcomes("local")
