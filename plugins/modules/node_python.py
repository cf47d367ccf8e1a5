#!/usr/bin/python
# Copyright (c) gpunode.core contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_python
short_description: Install Python 3.12 with dnf, on a node whose own Python is too old to run a module
description: The proxy reaches the node in a temporary file, so that its password is on no command line.
extends_documentation_fragment:
  - gpunode.core.attributes.internal
  - gpunode.core.attributes.proxy
"""

EXAMPLES = "\n# See the tasks that call it.\n"

RETURN = "\n# See the tasks that call it.\n"
