"""The address by which jobs on other nodes reach this machine."""

import contextlib
import socket
from ipaddress import IPv4Address

import psutil

from ampsolvers.component import require
from ampsweep.execution.local_workers import LOOPBACK
from ampsweep.spec.model import Cluster

#: Interfaces that lead to containers, virtual machines or a VPN, and seldom to a cluster's nodes.
_VIRTUAL = ("lo", "docker", "br-", "virbr", "lx", "cni", "podman", "tun", "tap", "wg", "tailscale")


def reachable_host(settings: Cluster) -> str:
    """The user's choice, or else the likeliest of this machine's own IPv4 addresses.

    Dask would ask for the route to a public address, which on a login node leads away from the
    cluster.
    """
    if settings.host:
        return settings.host
    interfaces = _interfaces()
    if settings.interface:
        chosen = [address for address, name in interfaces.items() if name == settings.interface]
        names = ", ".join(sorted(set(interfaces.values())))
        require(chosen, f"cluster.interface must be one of {names}, not {settings.interface!r}")
        return str(chosen[0])
    named = _addresses_of(socket.gethostname())

    def promise(address: IPv4Address) -> tuple[bool, ...]:
        is_real = not interfaces[address].startswith(_VIRTUAL) and not address.is_link_local
        return address in named, is_real, address.is_private

    outward = [address for address in interfaces if not address.is_loopback]
    return str(max(outward, key=promise, default=LOOPBACK))


def is_loopback(host: str) -> bool:
    return any(address.is_loopback for address in _addresses_of(host))


def _interfaces() -> dict[IPv4Address, str]:
    """The addresses of the interfaces that are up, each with its interface's name."""
    down = {name for name, state in psutil.net_if_stats().items() if not state.isup}
    return {
        IPv4Address(entry.address): name
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and name not in down
    }


def _addresses_of(host: str) -> set[IPv4Address]:
    with contextlib.suppress(OSError):
        found = socket.getaddrinfo(host, None, family=socket.AF_INET)
        return {IPv4Address(address) for *_, (address, *_) in found}
    return set()
