"""Which variables of gpunode_boot a node keeps between runs."""

from ...system.role_variables import Context, RoleVariables, Values, names


class Variables(RoleVariables):
    recorded = names("gpunode_boot", "ready_timeout metrics_file metrics_interval metrics_cuda")
    always_recorded = True

    def unrecorded(self, context: Context) -> Values:
        found = {**context.shown, "gpunode_boot_metrics_file": context.state.systemd.metrics_file}
        if "metrics_command" in found:
            found["gpunode_boot_metrics_cuda"] = " --no-cuda" not in found["metrics_command"]
        return found
