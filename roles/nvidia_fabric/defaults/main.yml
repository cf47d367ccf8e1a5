---
# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# nvidia_fabric_enabled: auto
