"""A private Ray talks to this machine alone. The test runs where there is no other network to reach."""

import ipaddress
import re
import shutil
import subprocess
import sys

import pytest

from tests import logs
from tests.command import options, raysys

pytestmark = pytest.mark.slow

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_a_private_ray_stays_on_loopback(tmp_path):
    if (
        not (shutil.which("strace") and shutil.which("unshare"))
        or subprocess.run([*ISOLATED, "true"]).returncode
    ):
        pytest.skip("needs strace, ip and network namespaces")
    log, trace = logs.saved(tmp_path, logs.planted()[0])[0], tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-s", "0", "-o", trace]
    raysys(
        *("train", log, "--out", tmp_path / "run", "--until", "expert"),
        *options({"expert.epochs": 1, "ray.workers": 2, "ray.dashboard": "true"}),
        program=[*ISOLATED, *strace, sys.executable, "-m", "raysys"],
    )
    calls = re.findall(r'(\w+)\(.*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text())
    assert {"bind", "connect"} <= {call for call, _ in calls}
    assert {(call, host) for call, host in calls if not ipaddress.ip_address(host).is_loopback} == set()
