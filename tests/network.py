"""Hosts on a private network: namespaces of this machine, joined by veth pairs."""

import contextlib
import subprocess

import pytest

HOLD = "sh", "-c", "ip link set lo up && echo up && exec cat"


class Network:
    """Needs no privileges. Nothing in it can reach, or be reached from, the outside."""

    def __init__(self, stack):
        self._stack, self.hosts = stack, {}
        self._switch = self._hold("unshare", "--map-root-user", "--net")
        self._run(self._switch, "ip link add switch type bridge && ip link set switch up")

    def add_host(self):
        """Returns its address."""
        number = len(self.hosts) + 1
        pid, address = self._hold(*_inside(self._switch), "unshare", "--net"), f"10.9.0.{number}"
        self._run(
            self._switch,
            f"ip link add port{number} type veth peer name eth0 netns {pid} && "
            f"ip link set port{number} master switch up",
        )
        self._run(pid, f"ip address add {address}/24 dev eth0 && ip link set eth0 up")
        self.hosts[address] = pid
        return address

    def unplug(self, address):
        self._run(self._switch, f"ip link set port{address.split('.')[-1]} down")

    def at(self, address):
        """What goes in front of a command, to run it on that host."""
        return _inside(self.hosts[address])

    def _hold(self, *words):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self._stack.enter_context(subprocess.Popen([*words, *HOLD], **pipes))
        if not holder.stdout.readline():
            raise OSError("no namespace")
        return holder.pid

    def _run(self, pid, script):
        subprocess.run([*_inside(pid), "sh", "-c", script], check=True)


def _inside(pid):
    return "nsenter", "--target", str(pid), "--user", "--net", "--preserve-credentials"


@contextlib.contextmanager
def private_network():
    with contextlib.ExitStack() as stack:
        try:
            network = Network(stack)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs network namespaces, and the `ip` command")
        yield network
