"""What decides whether an adapter can reach a GPU's memory. All is empty on a node with no adapter."""

from __future__ import annotations

from ...base.frozen import frozen


@frozen
class Gpudirect:
    symbols: tuple[str, ...] = ()  # of DMA-BUF and of peer memory, those that the running kernel's modules export
    verbs_version: int | None = None  # the 14 of libibverbs.so.1.14.44.0
    peer_clients: tuple[str, ...] = ()  # NVIDIA's, in /sys/kernel/mm/memory_peers
    peermem_is_stub: bool = False
    efa_p2p: str | None = None  # what Amazon's efa module has for reaching a GPU; Linux's own has no such file
    efa_peermem_installed: bool = False
    has_operators_ofed: bool = False  # a container replaces the kernel's RDMA modules after each boot
