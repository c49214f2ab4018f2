"""The files in deploy/ agree with the program. `scripts/check-deploy` does the rest, with their own tools."""

import functools
import re
import shutil
from pathlib import Path

import pytest

from support import aws, broker, deployed, web
from support.deployed import DEPLOY, documents, only, pod_of, unit_values, unit_variables
from support.fleet import Fleet, run, wait_for
from support.watching import call

SPOT_NOTICE_SECONDS = 120
FIRST_NODE = Path("/sys/devices/system/node/node0")
WORKER_UNIT = "systemd/millrace@.service"
FILES = [DEPLOY / "compose.yaml", *DEPLOY.glob("aws/*"), *DEPLOY.glob("systemd/*"), *DEPLOY.glob("kub*/*/*")]
COMPOSE = documents("compose.yaml")[0]["services"]
POD, CONTAINER = pod_of(only(documents("kubernetes/base/worker.yaml"), "Deployment"))
_, PEER = pod_of(only(documents("kubernetes/sharded/peers.yaml"), "StatefulSet"))


@functools.cache
def variables_of(millrace, command):
    flags = re.findall(r"^  (?:-\w+, )?--([\w-]+)", run(millrace, command, "--help").stdout, re.M)
    return {"MILLRACE_CACHE"} | {f"MILLRACE_{flag.upper().replace('-', '_')}" for flag in flags}


def test_each_variable_is_one_that_its_command_reads(millrace):
    seen = set()
    for file in FILES:
        text = re.sub(r"# .*", "", file.read_text())
        named = set(re.findall(r"MILLRACE_[A-Z_]+", text))
        assert named <= variables_of(millrace, "peer" if "peer" in file.name else "work"), file
        seen |= named
    assert len(seen) > 15


def test_each_command_line_is_one_that_the_program_takes(millrace):
    units = [unit_values(unit, "ExecStart")[0].split()[1:] for unit in DEPLOY.glob("systemd/*.service")]
    probe = PEER["readinessProbe"]["exec"]["command"][1:]
    for arguments in [COMPOSE["worker"]["command"], CONTAINER["args"], PEER["args"], probe, *units]:
        run(millrace, *arguments, "--help")


def test_each_grace_period_outlasts_the_drain_and_ends_before_a_spot_instance_does():
    for seconds, variables in [
        (COMPOSE["worker"]["stop_grace_period"].removesuffix("s"), COMPOSE["worker"]["environment"]),
        (POD["terminationGracePeriodSeconds"], deployed.container_variables(CONTAINER)),
        (*unit_values(WORKER_UNIT, "TimeoutStopSec"), unit_variables(WORKER_UNIT)),
    ]:
        assert int(variables["MILLRACE_DRAIN_TIMEOUT"]) < int(seconds) < SPOT_NOTICE_SECONDS
    [hook] = documents("aws/fleet.yaml")[0]["Resources"]["Fleet"]["Properties"][
        "LifecycleHookSpecificationList"
    ]
    assert hook["HeartbeatTimeout"] > int(*unit_values(WORKER_UNIT, "TimeoutStopSec"))


def test_compose_mounts_files_that_exist():
    mounts = [mount.split(":")[0] for service in COMPOSE.values() for mount in service.get("volumes", [])]
    paths = [DEPLOY / mount for mount in mounts if mount.startswith(".")]
    paths.append(DEPLOY / COMPOSE["worker"]["build"]["context"] / COMPOSE["worker"]["build"]["dockerfile"])
    assert [path for path in paths if not path.exists()] == []


def test_a_pods_probes_pass_and_it_commits_the_offsets_that_let_a_fleet_sleep(
    millrace, tiny_model, kafka, tmp_path
):
    variables = deployed.container_variables(CONTAINER)
    ports = {each["name"]: each["containerPort"] for each in CONTAINER["ports"]}
    probes = [CONTAINER[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert {ports[probe["port"]] for probe in probes} == {int(variables["MILLRACE_METRICS_PORT"])}

    [port] = broker.free_ports(1)
    with Fleet(millrace, tiny_model, kafka, tmp_path) as fleet:
        arguments = [*CONTAINER["args"], *fleet.flags, "-m", tiny_model, "--partitions", "2"]
        variables["MILLRACE_METRICS_PORT"] = port
        with deployed.started(millrace, arguments, variables, tmp_path / "log") as worker:
            worker.wait_to_log("working on")
            assert [call(f"127.0.0.1:{port}", probe["path"])[0] for probe in probes] == [200] * 3
            assert call(f"127.0.0.1:{port}", "/no-such-route")[0] == 404
            # MSK reports no lag at all for a group without them.
            wait_for(lambda: [commit.offset for commit in fleet.commits()] == [0, 0])
            worker.stop()


def generate(folder, nodes=None):
    """For made-up nodes, or else this machine's."""
    environment = None if nodes is None else deployed.make_nodes(folder / "nodes", nodes)
    run(DEPLOY / "systemd/millrace-generator", folder, env=environment)
    wanted = sorted(unit_values(file, "Wants")[0] for file in folder.glob("millrace.target.d/*.conf"))
    return {name: "".join(f.read_text() for f in folder.glob(f"{name}.d/*")).split() for name in wanted}


def test_each_numa_node_with_cpus_gets_a_worker_and_a_port(tmp_path):
    workers = generate(tmp_path, {0: ("0-3,8-11", 1000), 1: ("", 500), 10: ("4-7", 0)})
    assert workers == {
        "millrace@0.service": [
            "[Service]",
            "Environment=MILLRACE_METRICS_PORT=9464",
            "CPUAffinity=0-3,8-11",
            "NUMAPolicy=preferred",
            "NUMAMask=0",
            "MemoryMax=1000K",
        ],
        "millrace@10.service": ["[Service]", "Environment=MILLRACE_METRICS_PORT=9474", "CPUAffinity=4-7"],
    }


@pytest.mark.skipif(not FIRST_NODE.exists(), reason="this kernel shows no NUMA node")
def test_the_kernels_own_files_are_read(tmp_path):
    """They are not plain files: a short read of one can give nothing."""
    settings = dict(line.split("=", 1) for line in generate(tmp_path)["millrace@0.service"][1:])
    assert settings["CPUAffinity"] == (FIRST_NODE / "cpulist").read_text().strip()
    assert re.fullmatch(r"[1-9]\d+K", settings["MemoryMax"])


def test_a_kernel_without_numa_gets_one_worker(tmp_path):
    assert generate(tmp_path, {}) == {"millrace@0.service": []}


@pytest.mark.skipif(not shutil.which("curl"), reason="the drain script needs curl")
@pytest.mark.parametrize(
    "notice",
    [
        {"spot/instance-action": '{"action": "terminate"}'},
        {"autoscaling/target-lifecycle-state": "Terminated"},
    ],
)
def test_an_instance_drains_once_it_has_notice_and_not_before(tiny_model, tmp_path, notice):
    issuer = aws.Issuer()
    issuer.items["autoscaling/target-lifecycle-state"] = "InService"
    with web.serving(issuer.metadata) as address:
        instance = deployed.Instance(tmp_path, address, tiny_model, Settings="MILLRACE_A=1  MILLRACE_B=x=y")
        assert (instance.variables["MILLRACE_A"], instance.variables["MILLRACE_B"]) == ("1", "x=y")
        booted = instance.calls()
        (tmp_path / "bin/sleep").symlink_to(shutil.which("true"))
        drain = instance.watch_for_the_end()
        try:
            wait_for(lambda: len(issuer.requests) > 4)
            issuer.outage = 503, ""
            wait_for(lambda: [request.method for request in issuer.requests[-2:]] == ["PUT", "PUT"])
            assert instance.calls() == booted
            issuer.outage = None
            issuer.items |= notice
            assert drain.wait(60) == 0
        finally:
            drain.kill()
    stop, release = instance.calls()[len(booted) :]
    assert stop == "systemctl stop millrace@*.service"
    assert re.match(r"aws autoscaling complete-lifecycle-action .* fleet .* --instance-id i-0123$", release)
