---
# Left out, these stay as an earlier run set them, so they are not defined here. A new node gets these values.
# nvidia_persistenced_on_conflict: adopt
