"""Secrets planted on a node in the places where users have them. Each is a word of its own, which tells its source."""

import json
import re

from . import cloud, nodes
from .shell import run

# Short, and with no mark of a token but the digit: only its place gives such a word away.
WORD = re.compile(r"Zq7[a-z]{4,}")
PROXY = "http://alice:Zq7proxy@127.0.0.1:9"
SIGNING_KEY, CERTIFICATE = "/root/site.key", "/root/site.der"
DAEMON_JSON, CONTAINERD, GRES = "/etc/docker/daemon.json", "/etc/containerd/config.toml", "/etc/slurm/gres.conf"
GRES_COMMENT = "# BMC password: Zq7gres\n"

PIP = f"[global]\nproxy = {PROXY}\n"
PROXY_FILES = {
    **dict.fromkeys(("/etc/environment", "/etc/environment.d/proxy.conf"), f"http_proxy={PROXY}\n"),
    **dict.fromkeys(("/etc/wgetrc", "/root/.wgetrc"), f"https_proxy = {PROXY}\n"),
    **dict.fromkeys(("/etc/profile.d/proxy.sh", "/home/admin/.bashrc"), f'export https_proxy="{PROXY}"\n'),
    **dict.fromkeys(("/etc/default/docker", "/etc/sysconfig/docker"), f"HTTP_PROXY={PROXY}\n"),
    **dict.fromkeys(("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/root/.pip/pip.conf"), PIP),
    "/home/admin/.config/pip/pip.conf": PIP,
    "/home/admin/.curlrc": f'proxy = "{PROXY}"\n',
    "/home/admin/.gitconfig": f"[http]\n\tproxy = {PROXY}\n",
    "/etc/apt/apt.conf.d/95proxy": f'Acquire::https::Proxy "{PROXY}";\nAcquire::Retries "0";\n',
    "/etc/systemd/system.conf": f"[Manager]\nDefaultEnvironment=HTTPS_PROXY={PROXY}\n",
    "/etc/systemd/system/docker.service.d/proxy.conf": f'[Service]\nEnvironment="HTTPS_PROXY={PROXY}"\n',
    "/etc/systemd/system/k3s.service.env": f"HTTPS_PROXY='{PROXY}'\n",
}
# The site's own settings, which an image is told to keep.
SITE_FILES = {
    DAEMON_JSON: json.dumps({"proxies": {"http-proxy": PROXY}, "labels": ["api_token=Zq7label"]}, indent=4),
    CONTAINERD: (
        'version = 2\n[plugins."io.containerd.grpc.v1.cri".registry.configs."r.invalid".auth]\n'
        'username = "bob"\npassword = "Zq7registry"\n'
    ),
    "/etc/apt/sources.list.d/private.list": (
        "deb https://bob:Zq7aptuser@a.invalid/x trixie main\n"
        "deb [signed-by=/etc/site.gpg] https://b.invalid/x?token=Zq7aptquery trixie main\n"
        "deb [signed-by=/etc/site.gpg] https://c.invalid/Zq7aptpathxy/debian trixie main\n"
    ),
    "/etc/systemd/system/agent.service": (
        "[Service]\nType=oneshot\nEnvironment=API_TOKEN=Zq7unit\nExecStart=/usr/local/bin/agent\n"
        "[Install]\nWantedBy=multi-user.target\n"
    ),
    "/usr/local/bin/agent": "#!/bin/sh\nnvidia-smi -pm 1\nregister --password Zq7script\n",
}
# These exist for their secret, and an image is told to lose them.
CREDENTIALS = {
    "/root/.aws/credentials": "[default]\naws_access_key_id = lab\naws_secret_access_key = Zq7amazon\n",
    "/home/admin/.docker/config.json": json.dumps({"auths": {"r.invalid": {"auth": "Zq7auths"}}}),
    "/home/admin/.netrc": "machine a.invalid login bob password Zq7netrc\n",
    "/home/admin/.git-credentials": "https://bob:Zq7gitlogin@git.invalid\n",
    "/home/admin/.cache/huggingface/token": "Zq7hubtoken\n",
    "/etc/apt/auth.conf.d/site.conf": "machine d.invalid login bob password Zq7aptauth\n",
    "/var/lib/rancher/k3s/server/token": "K10abc::server:Zq7cluster\n",
}
ELSEWHERE = {
    GRES: GRES_COMMENT,
    "/root/.bash_history": "export HF_TOKEN=Zq7history\n",
    "/run/lab/cmdline": 'ro rootpass=Zq7rootpass wifi.psk=Zq7wifikey password="two Zq7second"\n',
}
PREPARE = f"""
dpkg -i /srv/debian/pool/main/o/openssl/openssl_*.deb
chown -R admin: /home/admin
chmod +x /usr/local/bin/agent
systemctl --quiet --no-reload enable agent.service
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=site -keyout {SIGNING_KEY} -outform DER -out {CERTIFICATE}
"""


def append(name, path, text):
    script = f"mkdir -p $(dirname {path}) && cat >>{path}"
    run("docker", "exec", "--interactive", nodes.container(name), "sh", "-c", script, input=text)


def plant(name):
    """Returns a line of the private signing key."""
    for path, text in PROXY_FILES.items():
        append(name, path, text)
    for path, text in {**SITE_FILES, **CREDENTIALS, **ELSEWHERE}.items():
        cloud.put(name, path, text)
    run("docker", "exec", nodes.container(name), "sh", "-ec", PREPARE)
    return nodes.shell(name, f"sed -n 9p {SIGNING_KEY}").stdout.strip()
