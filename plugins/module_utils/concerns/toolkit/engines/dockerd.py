"""dockerd's options, as its command line and daemon.json name them (moby 20.10 to 29.7)."""

from __future__ import annotations


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


OLDEST_KNOWN, FIRST_UNKNOWN = "20.10", "29.8"
# Before it, dockerd refused runtimes from both its command line and its file. Now the file's entry counts.
MERGES_RUNTIMES = "18.09"
# It brought --validate, took a blank file and a byte order mark, and stopped checking the file without the options.
VALIDATES = "23"
CHECKS_RUNTIME_ENTRIES = "24"

BUILT_IN_RUNTIMES = ("runc", "io.containerd.runc.v2", "io.containerd.runtime.v1.linux")
SHORT_OPTIONS = {
    "b": "bridge",
    "D": "debug",
    "g": "graph",
    "G": "group",
    "H": "host",
    "l": "log-level",
    "p": "pidfile",
    "s": "storage-driver",
}
REPEATABLE = _names("""
    authorization-plugin cdi-spec-dir cluster-store-opt default-address-pool default-network-opt default-ulimit
    dns-opt exec-opt feature host host-gateway-ip label log-opt node-generic-resource registry-mirror storage-opt
""")
# An option that may be repeated -> its key in the file.
PLURALS = {
    "add-runtime": "runtimes",
    "insecure-registry": "insecure-registries",
    **{each: f"{each}s" for each in REPEATABLE},
}
# The keys by their kind of value. The members of any object but these are taken for keys of their own.
OBJECTS = _names("""
    builder cluster-store-opts default-network-opts default-ulimits features log-opts nri-opts runtimes
""")
LISTS = _names("""
    authorization-plugins cdi-spec-dirs default-address-pools dns dns-opts dns-search exec-opts host-gateway-ips
    hosts insecure-registries labels node-generic-resources registry-mirrors storage-opts
""")
SWITCHES = _names("""
    allow-direct-routing cri-containerd debug experimental icc init ip-forward ip-forward-no-drop ip-masq ip6tables
    iptables ipv6 live-restore no-new-privileges raw-logs rootless selinux-enabled tls tlsverify userland-proxy
""")
NUMBERS = _names("""
    cpu-rt-period cpu-rt-runtime default-stop-timeout max-concurrent-downloads max-concurrent-uploads
    max-download-attempts mtu network-control-plane-mtu network-diagnostic-port oom-score-adjust shutdown-timeout
""")
TEXTS = _names("""
    bip bip6 bridge bridge-accept-fwmark cgroup-parent containerd containerd-namespace data-root
    default-cgroupns-mode default-gateway default-gateway-v6 default-ipc-mode default-runtime exec-root
    firewall-backend fixed-cidr fixed-cidr-v6 graph group http-proxy https-proxy init-path ip log-driver log-format
    log-level metrics-addr min-api-version no-proxy pidfile seccomp-profile storage-driver
    swarm-default-advertise-addr tlscacert tlscert tlskey userland-proxy-path userns-remap
""")
OTHERS = _names("""
    allow-nondistributable-artifacts api-cors-header cluster-advertise cluster-store config-file
    containerd-plugins-namespace default-shm-size deprecated-key-path help restart validate version
""")
KEYS = frozenset((*PLURALS, *OBJECTS, *LISTS, *SWITCHES, *NUMBERS, *TEXTS, *OTHERS))
# Key -> the release from which dockerd knows it, or refuses it.
SINCE = {
    **dict.fromkeys(("http-proxy", "https-proxy", "no-proxy"), "23"),
    "default-network-opts": "24",
    **dict.fromkeys(("cdi-spec-dirs", "log-format"), "25"),
    **dict.fromkeys(("bip6", "host-gateway-ips", "ip-forward-no-drop"), "28"),
}
REMOVED = {
    "graph": "23",
    **dict.fromkeys(("cluster-advertise", "cluster-store", "cluster-store-opts"), "24"),
    "oom-score-adjust": "26.1",
    "api-cors-header": "29",
}
CGROUP_DRIVERS = ("", "cgroupfs", "systemd")
