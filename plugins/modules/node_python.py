#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_python
short_description: Install Python 3.12 with dnf, on a node whose own Python is too old to run a module
version_added: 1.0.0
author: gpunode.core contributors (!UNKNOWN)
description:
  - The proxy reaches the node in a temporary file, so that its password is on no command line.
extends_documentation_fragment:
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.proxy
"""

EXAMPLES = r"""
- name: Install Python 3.12
  gpunode.core.node_python:
    proxy_environment: '{"https_proxy": "http://proxy.example:3128"}'
"""

RETURN = r"""#"""
