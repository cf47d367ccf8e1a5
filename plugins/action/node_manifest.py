"""Has the node describe itself, and keeps the documents on the controller."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.concerns.seal.apply import encoded

DEFAULT_OUTPUT = "gpunode-images"


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        result = dict(self._execute_module("gpunode.core.node_manifest", self._task.args, task_vars=task_vars))
        sbom = result.pop("sbom", None)  # too long for a task's result
        # With a local connection, the controller's disk is the image.
        output = self._task.args.get("output") or ("" if self._connection.transport == "local" else DEFAULT_OUTPUT)
        if result.get("failed") or not output or self._task.check_mode:
            return result
        # A chroot's name in the inventory is its path.
        name = task_vars["inventory_hostname"].strip("/").replace("/", "_")
        folder = Path(str(output)).expanduser().absolute() / name
        documents = {
            "manifest.json": result["manifest"],
            "sbom.cdx.json": sbom,
            "tags.json": [{"Key": key, "Value": value} for key, value in result["tags"].items()],
        }
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for file, document in documents.items():
                (folder / file).write_bytes(encoded(document))
        except OSError as error:
            return {
                "failed": True,
                "msg": f"Cannot store the manifest on the controller: {error}. Set image_seal_output.",
            }
        return {**result, "folder": str(folder)}
