---
image_seal_keep: []
image_seal_keep_keys: []
image_seal_remove_keys: []
image_seal_keep_credentials: []
image_seal_remove_credentials: []
image_seal_output: ""
