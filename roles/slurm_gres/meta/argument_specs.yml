---
argument_specs:
  main:
    short_description: Keep Slurm's gres.conf in line with the node's GPUs
    options:
      slurm_gres_enabled:
        description:
          - V(true) writes the file now and at every boot. V(false) removes it, and puts back the one that it replaced.
          - V(auto), the default, is V(true) if any variable here but O(slurm_gres_restart) is set, and otherwise keeps what an earlier run set up.
        type: str
        choices:
          [auto, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, "True", "False", "Yes", "No", "On", "Off", AUTO, "TRUE", "FALSE", "YES", "NO", "ON", "OFF"]
      slurm_gres_path:
        description:
          - By default it is C(gres.conf) beside C(slurm.conf) in C(/etc/slurm), C(/etc/slurm-llnl), C(/opt/slurm/etc) or C(/usr/local/etc).
          - Without a C(slurm.conf), it is in C(/etc/slurm).
        type: str
        default: ""
      slurm_gres_type:
        description: V(auto) takes the model, such as C(a100) or C(rtx_pro_6000). V(none) leaves C(Type=) out. Anything else is the type.
        type: raw
        default: auto
      slurm_gres_cores:
        description:
          - What Slurm takes for a socket, V(socket) or V(numa). V(none) leaves C(Cores=) out.
          - V(auto), the default, goes by C(slurm.conf).
        type: str
        choices:
          [auto, socket, numa, none, "true", "false", "yes", "no", "on", "off", "1", "0", "", null,
           Auto, Socket, Numa, None, "True", "False", "Yes", "No", "On", "Off", AUTO, SOCKET, NUMA, NONE, "TRUE", "FALSE", "YES", "NO",
           "ON", "OFF"]
      slurm_gres_mps:
        description: The shares of C(gres/mps) on each whole GPU. V(true) is 100.
        type: raw
        default: 0
      slurm_gres_on_conflict:
        description: V(fail) or V(replace) a file that someone else wrote or edited. V(replace) keeps a backup.
        type: str
        choices: [fail, replace, Fail, Replace, FAIL, REPLACE]
        default: fail
      slurm_gres_restart:
        description: Restart a running slurmd that has read another file. Drain the node first.
        type: bool
        default: false
