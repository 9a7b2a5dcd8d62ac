"""Two hosts with a bad link between them. Use it only inside namespaces of its own."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

# With /dev/shm shared, DDS would go around the link.
_OWN_MEMORY = "mount -t tmpfs none /dev/shm"
ISOLATED = (
    *("unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"),
    *("--mount-proc", "sh", "-c", f'{_OWN_MEMORY} && ip link set lo up && exec "$@"', "sh"),
)
TOOLS = "unshare", "nsenter", "ip", "tc", "nft", "vde_switch", "wirefilter"


def can_isolate():
    probe = [*ISOLATED, "ip", "tuntap", "add", "mode", "tap"]
    return all(map(shutil.which, TOOLS)) and subprocess.run(probe).returncode == 0


def run_isolated(module, *arguments):
    """Run a module of the tests in a closed network, and return the JSON that it prints."""
    command = [*ISOLATED, sys.executable, "-m", module, *arguments]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1]))


def shell(host, *commands):
    return subprocess.check_output([*host, "sh", "-ec", "\n".join(commands)], text=True)


class Link:
    """`far` is the prefix that runs a command on the other host."""

    def __init__(self, far, loss):
        self.far, self._loss = far, loss
        for host in (), far:
            shell(
                host,
                "nft add table ip faults",
                # Before fragments are put together, so that each packet takes its chance.
                "nft add chain ip faults arrivals '{ type filter hook prerouting priority -450; }'",
            )
        self.mend()

    def cut(self):
        self._drop(100)

    def mend(self):
        self._drop(self._loss)

    def drop_multicast(self):
        for host in (), self.far:
            shell(host, "nft add rule ip faults arrivals iifname 'wire*' ip daddr 224.0.0.0/4 drop")

    def dropped(self):
        """Return the packets that the far host has lost since the link last changed."""
        listed = json.loads(shell(self.far, "nft --json list chain ip faults arrivals"))
        parts = (
            part for each in listed["nftables"] for part in each.get("rule", {}).get("expr", [])
        )
        return sum(part["counter"]["packets"] for part in parts if "counter" in part)

    def _drop(self, percent):
        rule = f"iifname 'wire*' numgen random mod 1000 lt {min(10 * percent, 999)} counter drop"
        rule = "iifname 'wire*' counter drop" if percent == 100 else rule
        for host in (), self.far:
            shell(
                host,
                "nft flush chain ip faults arrivals",
                f"nft add rule ip faults arrivals {rule}",
            )


@contextmanager
def bad_link(scratch, loss=0, delay=0, rate=0):
    """Each way, lose `loss` percent, take `delay` milliseconds, and carry `rate` Mbit/s."""
    with ExitStack() as stack:

        def start(*command):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            child = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, **quiet))
            stack.callback(child.kill)
            return child

        def wait_for(condition):
            deadline = time.monotonic() + 30
            while not condition():
                assert time.monotonic() < deadline, "The link did not come up"
                time.sleep(0.05)

        ready, hub = scratch / "ready", scratch / "hub"
        other = start(
            "unshare", "--net", "--mount", "sh", "-c", f'{_OWN_MEMORY}; touch "$0"; read _', ready
        )
        # wirefilter stands in for netem, which not every kernel has.
        start("vde_switch", "--hub", "--tap", "wire1", "--sock", hub)
        wait_for(lambda: ready.exists() and (hub / "ctl").exists())
        start("wirefilter", "-v", f"{hub}:tap://wire2", "-d", str(delay))
        wait_for(lambda: "wire2" in Path("/proc/net/dev").read_text())
        time.sleep(0.5)  # until it has brought its tap up
        far = "nsenter", "--target", str(other.pid), "--net", "--mount", f"--wd={Path.cwd()}"
        shell((), f"ip link set wire2 netns {other.pid}")
        for number, host in (1, ()), (2, far):
            wire = f"wire{number}"
            shell(host, f"ip address add 10.0.0.{number}/24 dev {wire}", f"ip link set {wire} up")
            shell(host, "ip link set lo up")
            if rate:
                shell(
                    host, f"tc qdisc add dev {wire} root tbf rate {rate}mbit burst 8k latency 400ms"
                )
        yield Link(far, loss)
