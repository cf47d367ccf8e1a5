"""What every role needs: a supported node, the `gpunode` command and the unit that makes the device nodes."""

from ...base.concern import Concern


class NodeConcern(Concern):
    name = "node"
    role = "gpunode_common"
    in_provision = False
