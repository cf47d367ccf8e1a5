"""Runs the probes of this folder."""

from __future__ import annotations

from ...host import Host
from ...state.node import State
from ...state.setup import Setup
from .. import slurm_conf
from . import build, consumers, libraries, loading, packages, permissions


def probe(host: Host, state: State) -> Setup:
    found, config = libraries.probe(host, state), consumers.toolkit_config(host, state)
    return Setup(
        updates=packages.updates(host, state),
        sources=packages.sources(host, state),
        build=build.probe(host, state),
        loading=loading.probe(host, state),
        libraries=found,
        permissions=permissions.probe(host, state, found, config.file),
        toolkit=config,
        kubelet_cgroups=consumers.kubelet_cgroups(host),
        cdi_paths=consumers.cdi_paths(host, state),
        unknown_users=loading.unknown_users(host, state),
        gres_files=slurm_conf.gres_files(host),
    )
