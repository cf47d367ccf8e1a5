"""The settings of the interfaces that carry RoCE."""

from __future__ import annotations

from ...base.frozen import field, frozen


@frozen
class Interface:
    name: str
    addresses: tuple[str, ...] = ()  # IPv4, each with its prefix length
    is_rail: bool = False  # it carries RoCE, itself or as a bond or a VLAN
    is_up: bool = True  # and has a carrier
    does_arp: bool = True
    vrf: str = ""
    wire: str = ""  # for a macvlan or an ipvlan, the interface whose packets it shares
    sysctls: dict[str, int] = field(default_factory=dict)  # as they apply


@frozen
class Roce:
    mtu: dict[str, int] = field(default_factory=dict)  # of each RoCE interface
    # Those, and the interfaces that share a subnet with one. None if `ip` did not answer.
    interfaces: tuple[Interface, ...] | None = ()
    unrouted: tuple[str, ...] | None = ()  # the rails whose packets would leave by another interface of their subnet
    scope: str = ""  # the stored choice of interfaces, if there is one
    has_files: bool = False
    changed: tuple[str, ...] = ()  # the interfaces whose settings this boot has changed
