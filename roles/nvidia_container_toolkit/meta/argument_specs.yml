---
argument_specs:
  main:
    short_description: Install NVIDIA's container toolkit, and give the container engines its runtime and a CDI spec
    options:
      nvidia_container_toolkit_source:
        description:
          - V(nvidia) installs from NVIDIA's repository, and V(distro) from those that the node has.
          - V(existing) keeps the toolkit that is there.
          - V(auto) keeps a toolkit that meets the minimum version, and otherwise is V(nvidia) if there is an engine.
        type: str
        choices: [auto, nvidia, distro, existing, Auto, Nvidia, Distro, Existing, AUTO, NVIDIA, DISTRO, EXISTING]
        default: auto
      nvidia_container_toolkit_version:
        description:
          - The version of all four packages, such as V(1.20.0), or V(latest) to upgrade.
          - By default the installed one stays, and a first installation gets the newest.
        type: str
        default: ""
      nvidia_container_toolkit_minimum_version:
        description: The security floor. An older toolkit is upgraded, or stops the run. V(0) accepts any.
        type: str
        default: 1.19.1
      nvidia_container_toolkit_config:
        description:
          - Options to set in the toolkit's C(config.toml), as nested mappings or with dotted keys.
          - An option that is left out stays as it is, and V(null) removes one.
        type: dict
        default: {}
      nvidia_container_toolkit_engines:
        description:
          - The engines to configure, of V(docker), V(containerd), V(crio), V(podman), V(k3s) and V(rke2), also before they are installed.
          - V(auto) stands for those found. An empty list leaves them all alone.
        type: list
        elements: str
        default: [auto]
      nvidia_container_toolkit_default_runtime:
        description: Make C(nvidia) the default runtime. When false, the engine's default stays as it is.
        type: bool
        default: false
      nvidia_container_toolkit_docker_settings:
        description:
          - More settings to merge into Docker's C(daemon.json). Mappings and lists merge, and what is left out stays.
          - V(null) removes a setting and V([]) empties a list.
          - For a list, a mapping with the one key C(replace) gives all its entries, and one with C(remove) those that are to go.
        type: dict
        default: {}
      nvidia_container_toolkit_restart:
        description:
          - When a running engine may be restarted, as V(when_idle), V(always) or V(never).
          - An engine is idle with no container, build, pull or push, and no service that would restart with it.
          - V(never) stays in force when a later run leaves it out. V(always) does not.
        type: str
        choices: [when_idle, always, never, When_idle, Always, Never, When_Idle, WHEN_IDLE, ALWAYS, NEVER]
        default: when_idle
      nvidia_container_toolkit_cdi:
        description:
          - Make a CDI spec at every boot, and turn CDI on in the engines.
          - V(false) removes this role's units, and leaves the spec to NVIDIA's.
        type: bool
        default: true
      nvidia_container_toolkit_manage_repository:
        description: Add NVIDIA's repository if the node lacks it.
        type: bool
        default: true
      nvidia_container_toolkit_repository_url:
        description:
          - NVIDIA's repository or a mirror of it, with C(gpgkey), and C(stable/deb/) or C(stable/rpm/), below.
          - A source that the node has for it is used as it is.
          - A mirror stays in use when a later run leaves this out or empty. To go back, give NVIDIA's address.
        type: str
        default: https://nvidia.github.io/libnvidia-container
      nvidia_container_toolkit_key_fingerprint:
        description: The fingerprint of the repository's signing key. Its key file must hold that key and no other.
        type: str
        default: C95B321B61E88C1809C4F759DDCAE044F796ECB0
