"""The three ways to fill an empty ConfigMap from an image: ours, the peer's and the floor."""

import copy
import http.client
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from stage import Stage, variable

Command = Sequence[str | Path]


class Failed(Exception):
    """A program ended with an exit code that was not expected."""


class Meter:
    """Runs programs, and can note the most memory that any one of them held."""

    def __init__(self, folder: Path, environment: dict[str, str], weigh: bool) -> None:
        self.folder, self.environment, self.weigh = folder, environment, weigh

    def run(self, *pipeline: Command, codes: Sequence[int] = (0,)) -> None:
        # A child's ru_maxrss starts at its parent's size, so the small GNU time is the parent.
        prefix: Command = ["time", "-q", "-f", "%M", "-a", "-o", self.folder / "peaks"] if self.weigh else []
        children: list[subprocess.Popen[bytes]] = []
        with open(self.folder / "log", "wb") as log:
            for command in pipeline:
                stdin = children[-1].stdout if children else None
                stdout = subprocess.DEVNULL if command is pipeline[-1] else subprocess.PIPE
                child = subprocess.Popen(
                    [*prefix, *command], stdin=stdin, stdout=stdout, stderr=log, env=self.environment
                )
                children.append(child)
                if stdin:
                    stdin.close()
            ends = [child.wait() for child in children]
        if any(end not in codes for end in ends):
            raise Failed((self.folder / "log").read_text()[-1000:])

    def peak_bytes(self) -> float:
        return 1024 * max(map(int, (self.folder / "peaks").read_text().split()))


Side = Callable[[Meter], None]


class Route:
    """The addresses at which both sides reach the registry and the API server."""

    def __init__(self, stage: Stage, registry: str | None = None, api_server: str | None = None) -> None:
        self.stage, self.registry = stage, registry or stage.registry
        kubeconfig = copy.deepcopy(stage.kubeconfig)
        kubeconfig["clusters"][0]["cluster"]["server"] = f"https://{api_server or stage.api_server}"
        self.kubeconfig = str(stage.work / "kubeconfig")
        Path(self.kubeconfig).write_text(json.dumps(kubeconfig))

    def ours(self, image: str, *flags: str) -> Side:
        source = [f"{self.registry}/{image}", "--plain-http", self.registry]
        target = ["--kubeconfig", self.kubeconfig, "-n", self.stage.namespace, "--configmap", "bundle"]
        return lambda meter: meter.run([self.stage.job_binary, "unpack", *source, *target, *flags])

    def peer(self, image: str) -> Side:
        opm, target = variable("PEER_OPM"), ["-k", self.kubeconfig, "-n", self.stage.namespace, "-c", "bundle"]

        def side(meter: Meter) -> None:
            reference, files = f"{self.registry}/{image}", meter.folder / "files"
            meter.environment["CONTAINER_IMAGE"] = reference
            meter.run(["crane", "export", "--insecure", reference, "-"], ["tar", "-xi", "-C", files])
            meter.run([opm, "alpha", "bundle", "extract", "-z", "-m", f"{files}/", *target])

        return side

    def floor(self, image: str) -> Side:
        """Our requests in plain JSON, one after another from this process, with every body ready beforehand."""
        stage, (repository, tag) = self.stage, image.split(":")
        manifest = stage.manifest(f"{stage.registry}/{image}")
        blobs = [blob["digest"] for blob in [manifest["config"], *manifest["layers"]]]
        paths = [f"/v2/{repository}/manifests/{tag}", *(f"/v2/{repository}/blobs/{blob}" for blob in blobs)]
        fill(stage, self.ours(image))
        configmap = stage.filled_configmap()
        for field in "uid", "resourceVersion", "creationTimestamp", "managedFields":
            configmap["metadata"].pop(field, None)
        body = json.dumps(configmap).encode()

        def side(_: Meter) -> None:
            registry = http.client.HTTPConnection(stage.registry)
            for path in paths:
                registry.request("GET", path, headers={"Accept": manifest["mediaType"]})
                reply = registry.getresponse()
                if not reply.read() or reply.status != 200:
                    raise Failed(f"GET {path}: {reply.status}")
            api = stage.connect()
            stage.send(api, "GET", f"{stage.configmaps}/bundle").read()
            stage.send(api, "PUT", f"{stage.configmaps}/bundle", body).read()

        return side


def measure(side: Side, weigh: bool = False) -> float:
    """The seconds that `side` takes, or with `weigh` its peak memory in bytes."""
    # In memory, so that the disk's speed does not count against the peer.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder, "files").mkdir()
        meter = Meter(Path(folder), {"PATH": os.environ["PATH"], "HOME": folder}, weigh)
        start = time.perf_counter()
        side(meter)
        seconds = time.perf_counter() - start
        return meter.peak_bytes() if weigh else seconds


def fill(stage: Stage, side: Side, weigh: bool = False) -> float:
    """Measures a side that must fill the empty ConfigMap."""
    stage.empty_configmap()
    figure = measure(side, weigh)
    stage.filled_configmap()
    return figure
