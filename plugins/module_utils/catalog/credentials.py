"""Where a builder may hold secrets. In each pattern, `~` is every user's home."""

from __future__ import annotations

# Pattern -> how many levels below it are searched for the build's proxy, private keys and passwords in URLs.
SEARCHED = {
    "/etc": 8,
    "/usr/local/etc": 8,
    "/opt/*/etc": 3,
    "/var/lib/gpunode/*.json": 0,
    "/var/lib/gpunode/engines": 1,
    "/var/lib/gpunode/backups": 8,
    "/var/lib/gpunode/bootstrap/variables": 1,
    "/var/lib/cloud/seed": 2,
    "/var/lib/cloud/scripts": 2,
    "/var/spool/cron": 2,
    "/var/cache/debconf/config.dat*": 0,
    "~/.*": 2,
    "/root": 2,
    "/home": 3,
    "/tmp": 2,
    "/var/tmp": 2,
}
MAX_SIZE = 1024 * 1024
# Ansible and the bootstrap script work there, and tidy up after the seal.
IN_USE = ("*/.ansible/tmp/*", "/var/tmp/gpunode-bake.*")
IN_MEMORY = ("tmpfs", "ramfs")

# In these, a setting that is named like a secret holds one. Elsewhere, such words have too many other meanings.
SETTINGS = (
    # The environment
    "/etc/environment",
    "/etc/environment.d/*",
    "/etc/profile.d/*",
    "/etc/default/*",
    "/etc/sysconfig/*",
    "/etc/systemd/system.conf",
    "/etc/systemd/system.conf.d/*",
    "/etc/systemd/system/*.service",
    "/etc/systemd/system/*.env",
    "/etc/systemd/system/*.d/*",
    "/usr/local/lib/systemd/system/*.env",
    "/usr/lib/systemd/system/*.env",
    "~/.bashrc",
    "~/.bash_profile",
    "~/.profile",
    "~/.zshrc",
    "~/.zshenv",
    "~/.env",
    "~/.config/environment.d/*",
    "~/.config/systemd/user/*.d/*",
    # Package managers and downloads
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/*",
    "/etc/dnf/dnf.conf",
    "/etc/yum.repos.d/*",
    "/etc/wgetrc",
    "/opt/*/.condarc",
    "~/.condarc",
    "~/.wgetrc",
    "~/.pypirc",
    "~/.npmrc",
    "~/.gradle/gradle.properties",
    "~/*/.git/config",
    # Engines and their registries
    "/etc/docker/daemon.json",
    "/var/snap/docker/current/config/daemon.json",
    "/etc/containerd/*.toml",
    "/etc/containerd/*.d/*.toml",
    "/etc/containerd/certs.d/*/hosts.toml",
    "/etc/containers/auth.json",
    "/etc/rancher/*/config.yaml",
    "/etc/rancher/*/config.yaml.d/*",
    "/etc/rancher/*/registries.yaml",
    "/etc/ecs/ecs.config",
    "/etc/nomad.d/*",
    "/var/lib/kubelet/config.json",
    "~/.docker/config.json",
    "~/.dockercfg",
    "~/.config/containers/auth.json",
    "~/.config/helm/registry/config.json",
    "~/.apptainer/docker-config.json",
    "~/.singularity/docker-config.json",
    # Clients of clouds and services
    "~/.aws/config",
    "~/.s3cfg",
    "~/.boto",
    "~/.ngc/config",
    "~/.config/gh/hosts.yml",
    "~/.config/rclone/rclone.conf",
)

# What the text of a file has once it holds a secret. Tools also leave such files empty, or with comments alone.
ANYTHING = r"(?m)^[ \t]*[^#\s]"
NETRC = r"(?m)^(?![ \t]*#).*\bpassword\s+\S"
KUBECONFIG = r"""(?m)^(?![ \t]*#).*\b(?:client-key-data|token|password)"?:[ \t]*["']?[\w+/]"""
GOOGLE = r"refresh_token|private_key|ya29\."
# Pattern -> that sign, for the files that exist for their secret alone.
FILES = {
    "/etc/apt/auth.conf": NETRC,
    "/etc/apt/auth.conf.d/*": NETRC,
    "~/.netrc": NETRC,
    "~/.config/enroot/.credentials": NETRC,
    "~/.aws/credentials": r"(?im)^[ \t]*aws_(?:secret_access_key|session_token)[ \t]*[=:][ \t]*\S",
    "~/.aws/*/cache/*.json": r"accessToken|clientSecret|SecretAccessKey",
    "~/.azure/*.json": r'"(?:secret|client_secret|accessToken)"',
    "~/.config/gcloud/*.db": GOOGLE,
    "~/.config/gcloud/*.json": GOOGLE,
    "~/.config/gcloud/legacy_credentials/*/*": GOOGLE,
    "~/.kube/config": KUBECONFIG,
    "/etc/kubernetes/*.conf": KUBECONFIG,
    "/etc/rancher/k3s/k3s.yaml": KUBECONFIG,
    "/etc/rancher/rke2/rke2.yaml": KUBECONFIG,
    "/var/lib/kubelet/*kubeconfig": KUBECONFIG,
    "/var/lib/rancher/*/server/cred/*.kubeconfig": KUBECONFIG,
    "~/.m2/settings.xml": r"<password>[^<$]",
    "/var/lib/tailscale/tailscaled.state": r"_machinekey",
    "/etc/wireguard/*.conf": r"(?im)^[ \t]*PrivateKey[ \t]*=[ \t]*\S",
    **dict.fromkeys(
        (
            "/etc/krb5.keytab",
            "/etc/munge/munge.key",
            "/etc/slurm/*.key",
            "/etc/passwd-s3fs",
            "/etc/pki/akmods/private/*",
            "/etc/rancher/node/password",
            "/usr/share/nvidia/nvidia-modsign-key*",
            "/var/lib/kubelet/pki/kubelet-client-*.pem",
            "/var/lib/rancher/*/agent/*.key",
            "/var/lib/rancher/*/server/*token",
            "/var/lib/rancher/*/server/cred/passwd",
            "/var/lib/rancher/*/server/tls/*.key",
            "/var/lib/rancher/*/server/tls/etcd/*.key",
            "/var/lib/ubuntu-advantage/private/machine-token.json",
            "~/.cache/huggingface/*token*",
            "~/.huggingface/token",
            "~/.git-credentials",
            "~/.gnupg/private-keys-v1.d/*",
            "~/.passwd-s3fs",
            "~/.pgpass",
            "~/.vault-token",
        ),
        ANYTHING,
    ),
}
# Keys that stock images have, and that open nothing of the user's: packages' self-signed placeholders, and the key
# with which every instance of a cloud's Red Hat image reaches its updates.
STOCK_KEYS = (
    "/etc/ssl/private/ssl-cert-snakeoil.key",
    "/etc/pki/tls/private/localhost.key",
    "/etc/pki/tls/private/postfix.key",
    "/etc/pki/tls/private/sendmail.key",
    "/etc/pki/rhui/*",
)
