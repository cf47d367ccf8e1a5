"""Where a node keeps count of its GPUs."""

from __future__ import annotations

RECORD = "/var/lib/gpunode/gpus.json"
SCHEMA = 1
PRODUCT_NAME = "/sys/class/dmi/id/product_name"
