"""The objects of a cluster with the GPU Operator, healthy at first, and the ways in which they change."""

import time
from datetime import datetime, timezone

NAMESPACE = "gpu-operator"
NFD = "feature.node.kubernetes.io/"
DEPLOY = "nvidia.com/gpu.deploy."
GPU = "nvidia.com/gpu"
TOLERATION = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
HOUR = 3600

# The end of the deploy label -> the app, its init containers, its container, and its section of the ClusterPolicy.
WAITS = ["toolkit-validation"]
OPERANDS = {
    "driver": ("nvidia-driver-daemonset", ["k8s-driver-manager"], "nvidia-driver-ctr", "driver"),
    "container-toolkit": (
        "nvidia-container-toolkit-daemonset",
        ["driver-validation"],
        "nvidia-container-toolkit-ctr",
        "toolkit",
    ),
    "operator-validator": (
        "nvidia-operator-validator",
        [f"{each}-validation" for each in ("driver", "toolkit", "cuda", "plugin")],
        "nvidia-operator-validator",
        "validator",
    ),
    "device-plugin": ("nvidia-device-plugin-daemonset", WAITS, "nvidia-device-plugin", "devicePlugin"),
    "gpu-feature-discovery": ("gpu-feature-discovery", WAITS, "gpu-feature-discovery", "gfd"),
    "dcgm": ("nvidia-dcgm", WAITS, "nvidia-dcgm-ctr", "dcgm"),
    "dcgm-exporter": ("nvidia-dcgm-exporter", WAITS, "nvidia-dcgm-exporter", "dcgmExporter"),
    "mig-manager": ("nvidia-mig-manager", WAITS, "nvidia-mig-manager", "migManager"),
}
API = {"DaemonSet": "apps/v1", "ClusterPolicy": "nvidia.com/v1", "GPUCluster": "nvidia.com/v1alpha1"}
API.update(dict.fromkeys(("Prometheus", "ServiceMonitor", "PodMonitor"), "monitoring.coreos.com/v1"))


def _containers(names):
    return [{"name": name, "image": "example.invalid/image"} for name in names]


def _nfd_labels(role):
    return {"app.kubernetes.io/name": "node-feature-discovery", "role": role}


class World:
    """A CPU node, `cpu-1`, and `gpu-1` with four GPUs. A pod is named after its operand and node: `driver-gpu-1`."""

    def __init__(self, now=None):
        self.now = now or time.time()
        self.objects, self.logs = {}, {}
        self.page = 'DCGM_FI_DEV_GPU_UTIL{gpu="0"} 0\nDCGM_FI_DEV_FB_USED{gpu="0"} 0\n'
        for name in (NAMESPACE, "team", "monitoring"):
            self.add("Namespace", name, None, {"kubernetes.io/metadata.name": name})
        self.policy = self.add(
            "ClusterPolicy",
            "cluster-policy",
            None,
            spec={"dcgm": {"enabled": False}, "mig": {"strategy": "single"}},
            status={"state": "ready", "namespace": NAMESPACE},
        )
        for operand in OPERANDS.keys() - {"dcgm"}:
            self.daemonset(operand, {"app": OPERANDS[operand][0]}, {DEPLOY + operand: "true"})
        self.daemonset("nfd-worker", _nfd_labels("worker"), {})
        exporter = {"app": "nvidia-dcgm-exporter"}
        self.add("Service", exporter["app"], labels=exporter, spec={"selector": exporter, "ports": [{"port": 9400}]})
        self.node("cpu-1")
        self.pod("operator", {"app": "gpu-operator"}, "cpu-1", [], "gpu-operator")
        self.pod("nfd-master", _nfd_labels("master"), "cpu-1", [], "master")
        self.gpu_node("gpu-1")

    def ago(self, seconds):
        return datetime.fromtimestamp(self.now - seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")

    def add(self, kind, name, namespace=NAMESPACE, labels=(), **fields):
        metadata = {"name": name, "uid": f"{kind}/{name}", "labels": dict(labels), "creationTimestamp": self.ago(HOUR)}
        metadata.update({"namespace": namespace} if namespace else {})
        self.objects[kind, name] = {"apiVersion": API.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}
        return self.objects[kind, name]

    def remove(self, kind, *names):
        for name in names:
            del self.objects[kind, name]

    def daemonset(self, name, labels, selector):
        spec = {"nodeSelector": selector, "tolerations": [TOLERATION], "containers": _containers(["main"])}
        template = {"metadata": {"labels": labels}, "spec": spec}
        self.add("DaemonSet", name, spec={"selector": {"matchLabels": labels}, "template": template})

    def node(self, name, labels=(), discovered=True):
        room = {"cpu": "8", "memory": "32Gi", "pods": "110"}
        status = {"capacity": room, "allocatable": dict(room), "conditions": [{"type": "Ready", "status": "True"}]}
        self.add("Node", name, None, labels, spec={}, status=status)
        if discovered:
            self.label(name, {f"{NFD}kernel-version.major": "6"})
            self.pod(f"nfd-worker-{name}", _nfd_labels("worker"), name, [], "worker")

    def gpu_node(self, name):
        self.node(name, {f"{NFD}pci-10de.present": "true", f"{GPU}.present": "true", f"{GPU}.product": "Tesla-T4"})
        self.label(name, {DEPLOY + operand: "true" for operand in OPERANDS if operand != "mig-manager"})
        self.offer(name, {GPU: 4})
        for operand in OPERANDS:
            if operand != "mig-manager" and ("DaemonSet", operand) in self.objects:
                self.operand(operand, name)
        test = self.pod(f"cuda-test-{name}", {"app": "nvidia-cuda-validator"}, name, ["cuda-validation"], "done")
        test["status"].update({"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]})

    def mig(self, node, layout, state, offers=None):
        labels = {"nvidia.com/mig.capable": "true", "nvidia.com/mig.config": layout, f"{DEPLOY}mig-manager": "true"}
        self.label(node, {**labels, "nvidia.com/mig.config.state": state})
        self.operand("mig-manager", node)
        if offers is not None:
            self.offer(node, offers)

    def label(self, node, labels):
        """None removes a label."""
        metadata = self.objects["Node", node]["metadata"]
        metadata["labels"] = {
            key: value for key, value in ({**metadata["labels"], **labels}).items() if value is not None
        }

    def taint(self, node, key, value="", effect="NoSchedule"):
        self.objects["Node", node]["spec"].setdefault("taints", []).append(
            {"key": key, "value": value, "effect": effect}
        )

    def offer(self, node, capacity, allocatable=None):
        """The kubelet keeps a resource that has gone, at 0."""
        status = self.objects["Node", node]["status"]
        for field, counts in (("capacity", capacity), ("allocatable", allocatable or capacity)):
            status[field].update({GPU: "0", **{resource: str(count) for resource, count in counts.items()}})

    def pod(self, name, labels, node, inits, main, namespace=NAMESPACE):
        spec = {"nodeName": node, "initContainers": _containers(inits), "containers": _containers([main])}
        pod = self.add("Pod", name, namespace, labels, spec=spec)
        self.hold(name, None)
        return pod

    def operand(self, operand, node):
        app, inits, main, _ = OPERANDS[operand]
        return self.pod(f"{operand}-{node}", {"app": app}, node, inits, main)

    def hold(self, pod, container, age=HOUR, **status):
        """The containers before this one are done, and it runs without becoming ready. None: the pod is ready."""
        pod, running = self.objects["Pod", pod], {"running": {"startedAt": self.ago(age)}}
        ready = {"type": "Ready", "status": str(container is None), "lastTransitionTime": self.ago(age)}
        pod["status"], passed = {"phase": "Running", "conditions": [ready]}, True
        for kind, good in (
            ("initContainer", {"terminated": {"reason": "Completed", "exitCode": 0}}),
            ("container", running),
        ):
            listed = pod["status"][f"{kind}Statuses"] = []
            for each in pod["spec"][f"{kind}s"]:
                own = {"state": good if passed else {"waiting": {"reason": "PodInitializing"}}}
                if each["name"] == container:
                    own, passed = {"state": running, **status}, False
                    pod["status"]["phase"] = "Running" if kind == "container" and not _unborn(own) else "Pending"
                listed.append({"name": each["name"], "ready": passed, "restartCount": 0, **own})

    def crash(self, pod, container, log="", reason="Error", message="", **status):
        ended = {"reason": reason, "exitCode": 1, "message": message, "containerID": "containerd://1"}
        status.setdefault("state", {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 5m0s"}})
        self.hold(pod, container, lastState={"terminated": ended}, restartCount=7, **status)
        self.logs[pod, container] = log

    def unborn(self, pod, container, reason="PodInitializing", message="", age=HOUR):
        self.hold(pod, container, age, state={"waiting": {"reason": reason, "message": message}})

    def warn(self, kind, name, reason, message, age=60):
        about = self.objects[kind, name]["metadata"]
        involved = {"kind": kind, "name": name, "namespace": about["namespace"], "uid": about["uid"]}
        fields = {"type": "Warning", "reason": reason, "message": message, "lastTimestamp": self.ago(age)}
        self.add("Event", f"{name}.{age}", about["namespace"], involvedObject=involved, **fields)

    def stall(self, node, after):
        """What follows when a node's chain stops at `after`: the later pods wait, and no GPU is offered."""
        self.offer(node, {})
        self.remove("Pod", f"cuda-test-{node}")
        order = list(OPERANDS)
        for operand in order[order.index(after) + 1 :]:
            if ("Pod", f"{operand}-{node}") in self.objects:
                wait = self.hold if operand == "container-toolkit" else self.unborn
                wait(f"{operand}-{node}", OPERANDS[operand][1][0])

    def strip(self, node, *label_starts):
        """A node on which the Operator has put nothing."""
        self.remove(
            "Pod",
            *(
                name
                for name in (f"{each}-{node}" for each in (*OPERANDS, "cuda-test"))
                if ("Pod", name) in self.objects
            ),
        )
        labels = self.objects["Node", node]["metadata"]["labels"]
        self.label(node, {key: None for key in labels if key.startswith(label_starts)})
        self.offer(node, {})

    def disable(self, operand):
        self.policy["spec"][OPERANDS[operand][3]] = {"enabled": False}
        self.remove("DaemonSet", operand)
        self.remove(
            "Pod", *[name for kind, name in self.objects if kind == "Pod" and name.startswith(f"{operand}-gpu")]
        )

    def workload(self, name, requests, message="", age=HOUR, **spec):
        """Pending, unless it has a nodeName. `message` is the scheduler's."""
        pod = self.pod(name, {}, "", [], "job", "team")
        pod["metadata"]["creationTimestamp"] = self.ago(age)
        pod["spec"].update(spec)
        pod["spec"]["containers"][0]["resources"] = {"limits": {each: str(count) for each, count in requests.items()}}
        if "nodeName" not in spec:
            refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
            pod["status"] = {"phase": "Pending", "conditions": [refused] if message else []}
        return pod

    def prometheus(self, monitor_labels, **spec):
        """As kube-prometheus-stack sets it up, and the exporter's ServiceMonitor unless its labels are None."""
        stock = {"serviceMonitorSelector": {"matchLabels": {"release": "stack"}}, "serviceMonitorNamespaceSelector": {}}
        self.add(
            "Prometheus",
            "main",
            "monitoring",
            spec={key: each for key, each in ({**stock, **spec}).items() if each is not None},
        )
        if monitor_labels is not None:
            selector = {"matchLabels": {"app": "nvidia-dcgm-exporter"}}
            self.add("ServiceMonitor", "nvidia-dcgm-exporter", labels=monitor_labels, spec={"selector": selector})


def _unborn(status):
    return "waiting" in status["state"] and "lastState" not in status
