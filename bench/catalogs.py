"""The sections that measure reading a catalog and building one."""

import itertools
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from commands import size_of
from figures import Samples, in_turns, megabytes, milliseconds, ratio, table
from sides import Command, Meter, measure
from stage import Stage, variable

CATALOG = "catalogs/community-v4.19"
BUNDLES_TO_BUILD = 100
PULL_AND_RENDER = """set -e; opm=$1 folder=$2; shift 2; rm -rf "$folder"; count=0
for image; do
  count=$((count + 1)); mkdir -p "$folder/$count"
  crane export --insecure "$image" - | tar -x -C "$folder/$count"
done
"$opm" render "$folder"/* >"$folder.json"
"""
PACKAGE = "package:rabbitmq-messaging-topology-operator"


def tenfold(catalog: Path, folder: Path) -> Path:
    """Each package, and nine copies of it under other names."""
    grown = folder / f"{catalog.name}-x10"
    grown.mkdir()
    for file in catalog.glob("*/catalog.yaml"):
        name = file.parent.name
        for copy in [name, *(f"{name}-copy{index}" for index in range(9))]:
            text = re.sub(rf"^(name|package| +packageName): {name}$", rf"\1: {copy}", file.read_text(), flags=re.M)
            (grown / f"{copy}.yaml").write_text(text)
    return grown


def figures(stage: Stage, commands: dict[str, Command], weigh: bool) -> Iterator[Samples]:
    def side(command: Command, meter: Meter) -> None:
        meter.run(command)

    sides = {name: partial(measure, partial(side, command), weigh) for name, command in commands.items()}
    return iter(in_turns(sides, stage.runs(3 if weigh else 5)).values())


def catalog(stage: Stage) -> None:
    def rows() -> Iterator[list[str]]:
        real = Path(variable("BUNDLE_CORPUS"), CATALOG)
        for folder in real, tenfold(real, stage.work):
            commands: dict[str, Command] = {
                "peer": [variable("PEER_OPM"), "alpha", "list", "channels", folder],
                "list": [stage.binary, "catalog", "list", "--catalog", folder],
                "resolve": [stage.binary, "catalog", "resolve", PACKAGE, "--catalog", folder],
            }
            for weigh, show in (False, milliseconds), (True, megabytes):
                peer, listing, resolving = figures(stage, commands, weigh)
                what = f"{'Peak memory' if weigh else 'Time'}, {size_of(folder) / 1e6:.0f} MB"
                yield [what, show(peer), show(listing), ratio(peer, listing), show(resolving)]

    table("Reading a catalog", ["", "opm", "`catalog list`", "opm over ours", "`catalog resolve`"], rows())


def push_hundred(stage: Stage) -> list[str]:
    """The bundles that both sides take, each several times as another package."""

    def is_taken(bundle: Path) -> bool:
        ours: Command = [stage.binary, "catalog", "build", bundle, "--output-dir", stage.work / "trial"]
        peer: Command = [variable("PEER_OPM"), "render", bundle]
        return all(subprocess.run(command, capture_output=True).returncode == 0 for command in (ours, peer))

    bundles = [bundle for bundle in sorted(stage.bundles.iterdir()) if bundle.is_dir() and is_taken(bundle)]
    images = []
    for index, bundle in zip(range(BUNDLES_TO_BUILD), itertools.cycle(bundles)):
        copy = Path(shutil.copytree(bundle, stage.work / f"package-{index}"))
        annotations = copy / "metadata/annotations.yaml"
        annotations.write_text(re.sub(r"(package\.v1[\"']?:).*", rf"\1 {copy.name}", annotations.read_text()))
        images.append(f"{stage.registry}/{stage.push_bundle(copy)}")
    return images


def build(stage: Stage) -> None:
    images = push_hundred(stage)
    options: Command = ["--plain-http", stage.registry, "--output-dir", stage.work / "built"]
    commands: dict[str, Command] = {
        "peer": ["bash", "-c", PULL_AND_RENDER, "peer", variable("PEER_OPM"), stage.work / "pulled", *images],
        "ours": [stage.binary, "catalog", "build", *images, *options],
    }

    def rows() -> Iterator[list[str]]:
        for what, weigh, show in ("Time", False, milliseconds), ("Peak memory", True, megabytes):
            peer, ours = figures(stage, commands, weigh)
            yield [what, show(peer), show(ours), ratio(peer, ours)]

    table("Building a catalog", ["", "crane and opm", "`catalog build`", "Theirs over ours"], rows())
