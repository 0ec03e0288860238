"""The sections about Jobs and their images."""

import json
import os
import random
import secrets
import shutil
import sys
import time
from functools import partial
from pathlib import Path

from figures import in_turns, ratio, summary, table
from stage import Json, Stage, output_of, variable

BUNDLE = "tempo-operator-0.22.0"


def image_of(stage: Stage, name: str, programs: dict[str, str]) -> str:
    """An image with nothing but `programs` in /bin."""
    root = stage.work / name
    (root / "bin").mkdir(parents=True, exist_ok=True)
    for program, path in programs.items():
        shutil.copy(path, root / "bin" / program)
    return f"{stage.registry}/{stage.push(name, root, 'bin')}"


def peer_programs() -> dict[str, str]:
    return {"opm": variable("PEER_OPM"), "cpb": os.environ["PEER_CPB"]} if os.environ.get("PEER_CPB") else {}


def container(name: str, image: str, *command: str) -> Json:
    return {"name": name, "image": image, "command": command, "imagePullPolicy": "IfNotPresent"}


def olm_pod(stage: Stage, bundle: str) -> Json:
    """The three containers of OLM's unpack Job."""
    tools = image_of(stage, "olm-tools", {**peer_programs(), "cp": "/bin/busybox"})
    mounts = {"volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("util", "bundle")]}
    extract = f"opm alpha bundle extract -m /bundle/ -n {stage.namespace} -c bundle -z".split()
    environment = {"env": [{"name": "CONTAINER_IMAGE", "value": bundle}]}
    return {
        "volumes": [{"name": name, "emptyDir": {}} for name in ("util", "bundle")],
        "initContainers": [
            container("util", tools, "/bin/cp", "/bin/cpb", "/util/cpb") | mounts,
            container("pull", bundle, "/util/cpb", "/bundle") | mounts | {"imagePullPolicy": "Always"},
        ],
        "containers": [container("extract", tools, *extract) | mounts | environment],
    }


def run_job(stage: Stage, pod: Json, fills: bool) -> float:
    """The seconds from asking for the Job to hearing that it is complete."""
    stage.empty_configmap()
    # The kubelet looks at its containers once a second; no side may fall into step with that.
    time.sleep(1 + random.random())
    jobs, name = f"/apis/batch/v1/namespaces/{stage.namespace}/jobs", f"job-{secrets.token_hex(4)}"
    spec = {"backoffLimit": 0, "template": {"spec": pod | {"restartPolicy": "Never"}}}
    watch = f"{jobs}?watch=1&resourceVersion=0&fieldSelector=metadata.name%3D{name}"
    events = stage.send(stage.connect(), "GET", watch)
    start = time.perf_counter()
    stage.api("POST", jobs, {"metadata": {"name": name}, "spec": spec})
    for event in map(json.loads, events):
        if event["type"] == "ERROR":
            sys.exit(f"the watch on job/{name} failed: {event['object']['message']}")
        conditions = event["object"]["status"].get("conditions", [])
        holding = {condition["type"] for condition in conditions if condition["status"] == "True"}
        if "Failed" in holding:
            sys.exit(output_of("kubectl", "logs", "-n", stage.namespace, f"job/{name}", "--all-containers"))
        if "Complete" in holding:
            seconds = time.perf_counter() - start
            if fills:
                stage.filled_configmap()
            return seconds
    sys.exit(f"the watch on job/{name} ended early")


def jobs(stage: Stage) -> None:
    create = ["kubectl", "create", "-n", stage.namespace]
    output_of(*create, "role", "unpack", "--verb=get,create,update", "--resource=configmaps")
    output_of(*create, "rolebinding", "unpack", "--role=unpack", f"--serviceaccount={stage.namespace}:default")
    bundle = f"{stage.registry}/{stage.push_bundle(stage.bundles / BUNDLE)}"
    unpack = ["/bundle-unpacker", "unpack", bundle, "--plain-http", stage.registry, "--configmap", "bundle"]
    nothing = image_of(stage, "empty", {"true": "/bin/busybox"})
    pods = {
        "An empty Job": {"containers": [container("empty", nothing, "/bin/true")]},
        "Ours": {"containers": [container("unpack", stage.push_ours("job"), *unpack)]},
    }
    if peer_programs():
        pods["OLM's three containers"] = olm_pod(stage, bundle)
    sides = {name: partial(run_job, stage, pod, name != "An empty Job") for name, pod in pods.items()}
    times = in_turns(sides, stage.runs(9))
    rows = [[name, summary(own, "s", digits=2), ratio(own, times["An empty Job"])] for name, own in times.items()]
    title = f"Job created to Job complete (`{BUNDLE}`, with the images on the node)"
    table(title, ["Job", "Time", "Beside an empty Job"], rows)


def images(stage: Stage) -> None:
    def row(name: str, image: str, programs: list[Path]) -> list[str]:
        compressed = sum(layer["size"] for layer in stage.manifest(image)["layers"])
        return [
            name,
            f"{sum(program.stat().st_size for program in programs) / 1e6:.2f} MB",
            f"{compressed / 1e6:.2f} MB",
        ]

    rows = [
        row("The Job's", stage.push_ours("job"), [stage.job_binary]),
        row("The full one", stage.push_ours("image"), [stage.binary]),
    ]
    if peer := peer_programs():
        rows.append(row("opm and cpb alone", image_of(stage, "peer", peer), list(map(Path, peer.values()))))
    table("Image size", ["Image", "Programs", "Compressed"], rows)
