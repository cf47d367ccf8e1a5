"""A config of a mig-parted file, as a layout."""

from __future__ import annotations

from typing import Any, Mapping

import yaml

from ..module_utils.base import values
from ..module_utils.base.errors import NodeError
from ..module_utils.concerns.mig import plan as role
from ..module_utils.concerns.mig.config import MAX_ENTRIES, as_data, parse_layout
from ..module_utils.node_state import State

MAX_SIZE = 256 * 1024
KEYS = {"devices": "gpus", "device-filter": "device_filter", "mig-enabled": "enabled", "mig-devices": "devices"}


class Loader(yaml.SafeLoader):
    def flatten_mapping(self, node: Any) -> None:
        # Merges of merges would double in size with every level.
        super().flatten_mapping(node)
        node.value = list(dict.fromkeys(node.value[::-1]))[::-1]


def _configs(path: str, text: str) -> dict[str, Any]:
    if len(text) > MAX_SIZE:
        raise NodeError(f"{path} is larger than {MAX_SIZE // 1024} KiB, which no mig-parted file is.")
    try:
        document = yaml.load(text, Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise NodeError(f"{path} is not YAML in UTF-8: {' '.join(str(error).split())[:300]}") from error
    if not isinstance(document, dict) or document.get("version") != "v1":
        raise NodeError(f"{path} is no mig-parted file: it lacks `version: v1`. Of a ConfigMap, take config.yaml.")
    configs = document.get("mig-configs")
    if not isinstance(configs, dict) or not configs:
        raise NodeError(f"{path} has no mig-configs.")
    return {str(name): config for name, config in configs.items()}


def _is_flat(value: Any) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return all(isinstance(each, (str, int, type(None))) for each in members)


def _entry(where: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, dict) or "devices" not in given or "mig-enabled" not in given:
        raise NodeError(f"Each entry of {where} needs devices and mig-enabled.")
    entry = {KEYS[values.choice(f"A key in {where}", key, list(KEYS))]: value for key, value in given.items()}
    if not all(map(_is_flat, entry.values())):
        raise NodeError(f"An entry of {where} is nested deeper than mig-parted allows.")
    return entry


def converted(path: str, text: str, config: object) -> list[dict[str, Any]]:
    """The layout of the named config. A file with one config needs no name."""
    configs = _configs(path, text)
    name = values.text(config) or (next(iter(configs)) if len(configs) == 1 else "")
    if name not in configs:
        lack = f"has no config {name!r}" if name else "has several configs"
        raise NodeError(f"{path} {lack}. Name one of: {', '.join(configs)[:2000]}.")
    where = f"{name} in {path}"
    if not isinstance(configs[name], list) or not 0 < len(configs[name]) <= MAX_ENTRIES:
        raise NodeError(f"{where} must be a list of 1 to {MAX_ENTRIES} entries.")
    return as_data(parse_layout(where, [_entry(where, each) for each in configs[name]]))


def plan(state: State, variables: Mapping[str, Any]) -> role.MigPlan:
    """The role's plan, which on the controller can take a file in place of the layout."""
    if values.switch("nvidia_mig_enabled", variables["nvidia_mig_enabled"]) is False:
        return role.plan(state, dict(variables))
    path, config = values.text(variables["nvidia_mig_parted_file"]), variables["nvidia_mig_parted_config"]
    given = variables["nvidia_mig_layout"]
    if path and given:
        raise NodeError("nvidia_mig_layout and nvidia_mig_parted_file cannot go together. Set one of them.")
    if values.text(config) and not path:
        raise NodeError("nvidia_mig_parted_config names a config, but nvidia_mig_parted_file is not set.")
    if path and not variables["nvidia_mig_parted_file_text"]:
        raise NodeError(
            f"nvidia_mig_parted_file is {path}, which is empty or not on the controller. Give its whole path."
        )
    layout = converted(path, variables["nvidia_mig_parted_file_text"], config) if path else given
    return role.plan(state, {**variables, "nvidia_mig_layout": layout})
