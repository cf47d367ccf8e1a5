"""What a builder leaves of itself in an image, and where."""

from __future__ import annotations

MACHINE_ID, HOSTNAME, HOST_KEYS, AUTHORIZED_KEYS = "machine_id", "hostname", "host_keys", "authorized_keys"
CLOUD_INIT, SEEDS, SIGNING_KEYS, PROXY = "cloud_init", "seeds", "signing_keys", "proxy"
BACKUPS, LOGS, HISTORY, CACHES = "backups", "logs", "history", "caches"
# With these, clones cannot be told apart, or the builder's owner can enter them.
IDENTITY = (MACHINE_ID, HOST_KEYS, AUTHORIZED_KEYS, CLOUD_INIT)
# Clones work with these, and should not share them.
SHARED = (HOSTNAME, SEEDS, SIGNING_KEYS)
# The doctor does not look for these: a builder goes on writing most of them until it stops.
RESIDUE = (BACKUPS, PROXY, LOGS, HISTORY, CACHES)
KINDS = (*IDENTITY, *SHARED, *RESIDUE)
# No kind to keep as a whole: the user answers for each by its path.
CREDENTIALS = "credentials"

REMOVE, EMPTY, EDIT = "remove", "empty", "edit"

SEALED = "/run/gpunode/sealed"
HOST_KEYS_SERVICE = "gpunode-host-keys.service"
SEED_SERVICE = "systemd-random-seed.service"

MACHINE_ID_FILE = "/etc/machine-id"
HOSTNAME_FILE = "/etc/hostname"
HOST_KEY_FILES = "/etc/ssh/ssh_host_*_key"
CLOUD_HOSTNAME = "/var/lib/cloud/data/previous-hostname"
CLOUD_INSTANCE_DATA = "/run/cloud-init/instance-data.json"
CLOUD_INIT_DISABLED = "/etc/cloud/cloud-init.disabled"
JOURNAL = "/var/log/journal"
# Not its Ansible, which may be the one that is running.
BOOTSTRAP_STATE = ("/var/lib/gpunode/bootstrap.json", "/var/lib/gpunode/bootstrap/variables")

# Kind -> patterns of what goes whole. `~` is every user's home.
REMOVED = {
    MACHINE_ID: ("/var/lib/dbus/machine-id", "/var/lib/docker/engine-id", "/etc/docker/key.json"),
    HOST_KEYS: (f"{HOST_KEY_FILES}*",),
    # Not seed/ or scripts/: those are what the image's author wants every instance to have.
    CLOUD_INIT: (
        "/var/lib/cloud/instance",
        "/var/lib/cloud/instances/*",
        "/var/lib/cloud/data/*",
        "/var/lib/cloud/sem/*",
    ),
    SEEDS: (
        "/var/lib/systemd/random-seed",
        "/var/lib/systemd/credential.secret",
        "/var/lib/NetworkManager/secret_key",
        "/var/lib/dhcpcd/duid",
        "/var/lib/dhcpcd/secret",
        "/boot/efi/loader/random-seed",
    ),
    LOGS: (f"{JOURNAL}/*", "/var/lib/lastlog/lastlog2.db", "/var/lib/systemd/coredump/*", "/var/crash/*"),
    BACKUPS: ("/var/lib/gpunode/backups/*",),
    HISTORY: (
        "~/.*_history",
        "~/.lesshst",
        "~/.viminfo",
        "~/.wget-hsts",
        "~/.ansible/tmp/ansible-tmp-*",  # a killed run leaves a module there, with its arguments
        "/var/lib/gpunode/gpus.json",
        *BOOTSTRAP_STATE,
    ),
    CACHES: (
        "/var/cache/apt/*.bin",
        "/var/cache/apt/archives/*.deb",
        "/var/cache/apt/archives/partial/*",
        "/var/lib/apt/lists/*_*",
        "/var/cache/dnf/*",
        "/var/cache/libdnf5/*",
        "/var/cache/gpunode/*",
        "/var/lib/dhcp/dhclient*.leases",
        "/var/lib/dhcpcd/*.lease*",
        "/var/lib/NetworkManager/*.lease",
        "~/.cache/pip",
    ),
}
# D-Bus's copy of the id is usually a link to systemd's, and a history that is switched off is one to /dev/null.
LINKS_STAY = (MACHINE_ID, HISTORY)
ROTATED_LOG = r".*(?:\.[0-9]+|-[0-9]{8}|\.old|\.gz|\.xz|\.zst|\.bz2)"

SSHD_CONFIGS = ("/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/*.conf")
AUTHORIZED_KEY_FILES = (".ssh/authorized_keys", ".ssh/authorized_keys2")
DKMS_CONFIGS = ("/etc/dkms/framework.conf", "/etc/dkms/framework.conf.d/*.conf")
DKMS_KEY_SETTING = r"""(?m)^[ \t]*(?:export[ \t]+)?mok_signing_key=["']?(/[^\s"';]+)"""
ENGINE_RECORDS = "/var/lib/gpunode/engines/*.json"
# The endings of our backups, and of what a killed run was writing.
COPIES = (".gpunode-backup", ".gpunode-new")
# Where a mount from elsewhere can hide something that the seal would have erased.
SEALED_PLACES = r"/(?:etc/(?:machine-id|ssh)|home|root|var/(?:log|cache|crash))/.*|/var/"
