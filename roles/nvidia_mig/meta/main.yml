---
galaxy_info:
  author: gpunode.core contributors
  description: Divide GPUs into a declared MIG layout, and restore it at every boot
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - {name: Debian, versions: [all]}
    - {name: Ubuntu, versions: [all]}
    - {name: EL, versions: [all]}
    - {name: Amazon Linux, versions: [all]}
