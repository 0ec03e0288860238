"""What every section stands on: the programs, the registry, the API server and a namespace."""

import http.client
import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

Json = dict[str, Any]
JSON = "application/json"


def variable(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"{name} is not set: see bench/run --help")


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return done.stdout.strip()


def evict(program: str) -> None:
    """The kernel maps a newly written file in larger pieces, which can raise its peak memory by half."""
    with open(program, "rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Stage:
    def __init__(self, runs: int | None) -> None:
        self.chosen_runs = runs
        self.build = Path(variable("UNPACKER_BUILD")).resolve()
        self.binary = self.build / "bundle-unpacker"
        self.bundles = Path(variable("BUNDLE_CORPUS")) / "bundles"
        self.registry = variable("REGISTRY")
        self.namespace = f"bench-{secrets.token_hex(3)}"
        self.configmaps = f"/api/v1/namespaces/{self.namespace}/configmaps"
        self.kubeconfig: Json = json.loads(output_of("kubectl", "config", "view", "--raw", "-o", "json"))
        cluster = self.kubeconfig["clusters"][0]["cluster"]
        server = urlsplit(cluster["server"])
        self.api_server = f"{server.hostname}:{server.port or 443}"
        self.trust = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self.login = {"Authorization": f"Bearer {self.kubeconfig['users'][0]['user']['token']}"}

    def __enter__(self) -> Self:
        self.scratch = tempfile.TemporaryDirectory()
        self.work = Path(self.scratch.name)
        self.job_binary = self.extract_job_binary()
        for program in filter(None, [self.binary, self.job_binary, shutil.which("crane"), os.environ.get("PEER_OPM")]):
            evict(str(program))
        self.api("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        return self

    def __exit__(self, *_: object) -> None:
        self.api("DELETE", f"/api/v1/namespaces/{self.namespace}")
        self.scratch.cleanup()

    def runs(self, default: int) -> int:
        return self.chosen_runs or default

    def version(self) -> str:
        return output_of(self.binary, "--version")

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self.api_server, context=self.trust, timeout=300)

    def send(
        self, connection: http.client.HTTPConnection, method: str, path: str, body: bytes | None = None
    ) -> http.client.HTTPResponse:
        connection.request(method, path, body, {**self.login, "Content-Type": JSON, "Accept": JSON})
        reply = connection.getresponse()
        if reply.status >= 300:
            sys.exit(f"{method} {path}: {reply.status} {reply.read()[:500]!r}")
        return reply

    def api(self, method: str, path: str, body: Json | None = None) -> Json:
        reply = self.send(self.connect(), method, path, json.dumps(body).encode() if body else None)
        answer: Json = json.load(reply)
        return answer

    def empty_configmap(self) -> None:
        """Leaves the ConfigMap `bundle` empty, as OLM makes it for its Job, and no further part."""
        self.api("DELETE", self.configmaps)
        self.api("POST", self.configmaps, {"metadata": {"name": "bundle", "labels": {"olm.managed": "true"}}})

    def filled_configmap(self) -> Json:
        """A run that stored nothing must not count as a quick one."""
        configmap = self.api("GET", f"{self.configmaps}/bundle")
        if not configmap.get("binaryData"):
            sys.exit("a run left the ConfigMap empty")
        return configmap

    def push(self, name: str, root: Path, *members: str) -> str:
        """Pushes part of a folder as a one-layer image, and returns its path in the registry."""
        layer = self.work / "layer.tar.gz"
        output_of("tar", "-C", root, "--owner=0", "--group=0", "--mode=a+rX", "-czf", layer, *members)
        return self.push_layers(name, [layer])

    def push_layers(self, name: str, layers: list[Path]) -> str:
        image = f"{self.namespace}/{name}:v1"
        reference = f"{self.registry}/{image}"
        output_of("crane", "append", "--insecure", *(f"--new_layer={layer}" for layer in layers), "-t", reference)
        platform = f"linux/{output_of('dpkg', '--print-architecture')}"
        output_of("crane", "mutate", "--insecure", reference, "--set-platform", platform, "--env", "PATH=/bin")
        return image

    def push_bundle(self, bundle: Path) -> str:
        return self.push(bundle.name, bundle, "manifests", "metadata")

    def push_ours(self, layout: str) -> str:
        """Pushes one of the images that `e2e/build` made, and returns its reference."""
        image = f"{self.registry}/{self.namespace}/bundle-unpacker:{layout}"
        return output_of("crane", "push", "--insecure", self.build / layout, image)

    def extract_job_binary(self) -> Path:
        """`e2e/build` leaves the Job's program only in its image."""
        archive = self.work / "job.tar"
        output_of("crane", "export", "--insecure", self.push_ours("job"), archive)
        output_of("tar", "-xf", archive, "-C", self.work, "bundle-unpacker")
        return self.work / "bundle-unpacker"

    def manifest(self, reference: str) -> Json:
        manifest: Json = json.loads(output_of("crane", "manifest", "--insecure", reference))
        return manifest
