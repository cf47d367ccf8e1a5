"""A real etcd, kube-apiserver and kube-scheduler on loopback, and a stand-in for the kubelets that serves logs."""

import contextlib
import http.client
import json
import secrets
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from .. import conda
from ..shell import LabError, digest, run
from .world import API, NAMESPACE

PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")
LOOPBACK = "127.0.0.1"
# admin loads the cluster. The others may only read: everything, or the Operator's namespace, or nothing.
USERS = ("admin", "reader", "tenant", "stranger")
PLURALS = {"ClusterPolicy": "clusterpolicies", "Prometheus": "prometheuses"}
RBAC = "rbac.authorization.k8s.io"


def programs():
    """The folder with Kubernetes' programs, from conda-forge."""
    return conda.programs(f"kubernetes-{digest(*PACKAGES)}", *PACKAGES)


def free_port():
    with socket.create_server((LOOPBACK, 0)) as holder:
        return holder.getsockname()[1]


def until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {what}.")
        time.sleep(0.1)


def _plural(kind):
    return PLURALS.get(kind, f"{kind.lower()}s")


def _collection(item):
    version, namespace = item["apiVersion"], item["metadata"].get("namespace")
    inside = f"/namespaces/{namespace}" if namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{inside}/{_plural(item['kind'])}"


def _path(item):
    return f"{_collection(item)}/{item['metadata']['name']}"


def _definition(kind):
    """A CustomResourceDefinition with the real one's names, which takes any fields."""
    group, version = API[kind].split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Cluster" if group == "nvidia.com" else "Namespaced",
        "names": {"kind": kind, "plural": _plural(kind)},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"{_plural(kind)}.{group}"}, "spec": spec}


def _access():
    def binding(kind, user, **metadata):
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "read"}
        subjects = [{"kind": "User", "name": user}]
        return {"kind": kind, "metadata": {"name": user, **metadata}, "roleRef": role, "subjects": subjects}

    # Those that docs/guides/kubernetes.md lists.
    rules = [
        {"apiGroups": [group], "resources": resources.split(), "verbs": [verb]}
        for group, resources, verb in (
            ("", "nodes pods events services namespaces", "list"),
            ("", "pods pods/log pods/proxy", "get"),
            ("apps", "daemonsets", "list"),
            ("nvidia.com", "clusterpolicies gpuclusters", "list"),
            ("monitoring.coreos.com", "prometheuses servicemonitors podmonitors", "list"),
        )
    ]
    objects = (
        {"kind": "ClusterRole", "metadata": {"name": "read"}, "rules": rules},
        binding("ClusterRoleBinding", "reader"),
        binding("RoleBinding", "tenant", namespace=NAMESPACE),
    )
    return [{"apiVersion": f"{RBAC}/v1", **each} for each in objects]


class Kubelet(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        _, _, _, pod, container = url.path.split("/")
        lines = self.server.logs.get((pod, container), "").splitlines(keepends=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(lines[-int(parse_qs(url.query).get("tailLines", [0])[0]) :]).encode())

    def log_message(self, *_):
        pass


class Plane:
    def __init__(self, binaries, directory):
        self.binaries, self.directory, self.port = binaries, directory, free_port()
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.certificate, self.key = directory / "cert.pem", directory / "key.pem"
        self.kubeconfig, self.audit = directory / "kubeconfig", directory / "audit.log"
        self.stack, self.loaded, self.defined = contextlib.ExitStack(), [], set()

    def _spawn(self, stack, program, *options):
        with open(self.directory / f"{program}.log", "w") as log:
            child = subprocess.Popen([self.binaries / program, *options], stdout=log, stderr=log, env={"GOGC": "400"})
        stack.callback(lambda: (child.kill(), child.wait()))
        return child

    def write_kubeconfig(self, path, port):
        """A context for each user, named after it."""
        cluster = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}} for user, token in self.tokens.items()],
            "contexts": [{"name": user, "context": {"cluster": "lab", "user": user}} for user in USERS],
            "current-context": "reader",
        }
        path.write_text(json.dumps(config))
        return config

    def _write_files(self):
        subject = ("-subj", "/CN=lab", "-addext", f"subjectAltName=IP:{LOOPBACK}")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", self.key)
        run("openssl", "req", "-x509", *key, *subject, "-out", self.certificate)
        rows = (
            f"{token},{user},{user}" + (",system:masters" if user == "admin" else "")
            for user, token in self.tokens.items()
        )
        (self.directory / "tokens").write_text("\n".join(rows))
        rule = {"level": "Metadata", "users": USERS[1:], "omitStages": ["ResponseStarted", "ResponseComplete"]}
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}
        (self.directory / "audit.json").write_text(json.dumps(policy))
        config = self.write_kubeconfig(self.kubeconfig, self.port)
        (self.directory / "admin").write_text(json.dumps(config | {"current-context": "admin"}))

    def _start_kubelet(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        self.kubelet = self.stack.enter_context(ThreadingHTTPServer((LOOPBACK, 0), Kubelet))
        self.kubelet.socket = context.wrap_socket(self.kubelet.socket, server_side=True)
        threading.Thread(target=self.kubelet.serve_forever, daemon=True).start()
        self.stack.callback(self.kubelet.shutdown)

    def start(self):
        self._write_files()
        self._start_kubelet()
        etcd, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        urls = {"listen-client": etcd, "advertise-client": etcd, "listen-peer": peer, "initial-advertise-peer": peer}
        own = (f"--data-dir={self.directory}/etcd", f"--initial-cluster=default={peer}", "--unsafe-no-fsync")
        self._spawn(self.stack, "etcd", *own, *(f"--{name}-urls={url}" for name, url in urls.items()))
        options = {
            "etcd-servers": etcd,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "tls-cert-file": self.certificate,
            "tls-private-key-file": self.key,
            "token-auth-file": self.directory / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": "lab",
            "service-account-key-file": self.certificate,
            "service-account-signing-key-file": self.key,
            "service-cluster-ip-range": "192.0.2.0/24",
            "kubelet-preferred-address-types": "InternalIP",
            # These two rely on controllers, and none runs.
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "audit-policy-file": self.directory / "audit.json",
            "audit-log-path": self.audit,
            "watch-cache": "false",
        }
        server = self._spawn(self.stack, "kube-apiserver", *(f"--{name}={value}" for name, value in options.items()))
        until(lambda: server.poll() is not None or self._answers("/readyz"), "kube-apiserver")
        if server.poll() is not None:
            raise LabError((self.directory / "kube-apiserver.log").read_text()[-2000:])

    def _answers(self, path):
        try:
            self.call("GET", path)
        except (OSError, LabError):
            return False
        return True

    def call(self, method, path, body=None):
        context = ssl.create_default_context(cafile=self.certificate)
        headers = {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": "application/json"}
        with contextlib.closing(http.client.HTTPSConnection(LOOPBACK, self.port, timeout=60, context=context)) as link:
            link.request(method, path, body and json.dumps(body), headers)
            answer = link.getresponse()
            text = answer.read().decode()
        if answer.status >= 300:
            raise LabError(f"{method} {path}: {text}")
        return json.loads(text) if text.startswith("{") else text

    def _create(self, item, uids):
        if item["kind"] == "Event":
            item["involvedObject"]["uid"] = uids[item["involvedObject"]["uid"]]
        if item["kind"] == "Node":
            item["status"]["addresses"] = [{"type": "InternalIP", "address": LOOPBACK}]
            item["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self.kubelet.server_port}}
        made = self.call("POST", _collection(item), item)
        uids[item["metadata"].get("uid")] = made["metadata"]["uid"]
        if item["kind"] == "Pod":
            self.call("PUT", f"{_path(item)}/status", made | {"status": made["status"] | item["status"]})

    def _define(self, kinds):
        """Until a world has such objects, the cluster does not know their kinds."""
        groups = {API[kind] for kind in kinds if kind in API and kind != "DaemonSet"}
        for kind in [kind for kind in API if API[kind] in groups and kind not in self.defined]:
            self._create(_definition(kind), {})
            until(lambda kind=kind: self._answers(f"/apis/{API[kind]}/{_plural(kind)}"), kind)
            self.defined.add(kind)

    def load(self, world):
        """Replaces the last world's objects with this one's. The namespaces and the users' rights stay."""
        items = json.loads(json.dumps(list(world.objects.values())))
        self._define({each["kind"] for each in items})
        if not self.loaded:
            for item in [each for each in items if each["kind"] == "Namespace"] + _access():
                self._create(item, {})
        for collection in dict.fromkeys(map(_collection, self.loaded)):
            self.call("DELETE", f"{collection}?gracePeriodSeconds=0")
        self.loaded, self.kubelet.logs, uids = [each for each in items if each["kind"] != "Namespace"], world.logs, {}
        for item in self.loaded:
            self._create(item, uids)

    @contextlib.contextmanager
    def scheduler(self):
        with contextlib.ExitStack() as stack:
            options = (f"--kubeconfig={self.directory}/admin", "--leader-elect=false", "--secure-port=0")
            self._spawn(stack, "kube-scheduler", *options)
            yield

    def requests(self):
        """All that the users other than admin have asked of the API server."""
        return [json.loads(line) for line in self.audit.read_text().splitlines()]
