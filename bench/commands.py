"""The sections that measure commands."""

import itertools
import re
import shutil
import statistics
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from delay import far_away
from figures import Samples, in_turns, megabytes, milliseconds, ratio, table
from sides import Failed, Meter, Route, Side, fill, measure
from stage import Stage

BUNDLES = ["etcd-0.9.4", "tempo-operator-0.22.0", "argocd-operator-0.18.0", "sn-operator-0.19.7"]
GROWN = ["tempo-operator-0.22.0", "argocd-operator-0.18.0"]
UPGRADES = {
    "keda": ("2.6.1", "2.7.1"),
    "rabbitmq-cluster-operator": ("2.18.0", "2.22.3"),
    "bpfman-operator": ("0.5.6", "0.6.0"),
}
ROUND_TRIP_SECONDS = 0.05
Rows = Iterator[list[str]]


def size_of(bundle: Path) -> int:
    return sum(file.stat().st_size for file in bundle.rglob("*") if file.is_file())


def label(bundle: Path) -> str:
    return f"`{bundle.name}` ({size_of(bundle) / 1e6:.2f} MB)"


def pushed(stage: Stage) -> Iterator[tuple[str, str]]:
    for name in BUNDLES:
        yield label(stage.bundles / name), stage.push_bundle(stage.bundles / name)


def contest(stage: Stage, sides: Mapping[str, Side], runs: int, weigh: bool = False) -> dict[str, Samples]:
    return in_turns({name: partial(fill, stage, side, weigh) for name, side in sides.items()}, stage.runs(runs))


def unpack(stage: Stage) -> None:
    def rows(route: Route) -> Rows:
        for name, image in pushed(stage):
            sides = {"peer": route.peer(image), "ours": route.ours(image), "floor": route.floor(image)}
            peer, ours, floor = contest(stage, sides, 100).values()
            yield [name, *map(milliseconds, (peer, ours, floor)), ratio(peer, ours), ratio(ours, floor)]

    columns = ["Bundle", "crane and opm", "Ours", "Floor", "As fast", "Ours, over the floor"]
    table("From the registry to the ConfigMap", columns, rows(Route(stage)))


def memory(stage: Stage) -> None:
    def rows(route: Route) -> Rows:
        for name, image in pushed(stage):
            peer, ours = contest(stage, {"peer": route.peer(image), "ours": route.ours(image)}, 10, True).values()
            yield [name, megabytes(peer), megabytes(ours), ratio(ours, peer)]

    table("Peak memory", ["Bundle", "The larger of crane and opm", "Ours", "As much"], rows(Route(stage)))


def latency(stage: Stage) -> None:
    def rows(route: Route) -> Rows:
        for name, image in pushed(stage):
            peer, ours = contest(stage, {"peer": route.peer(image), "ours": route.ours(image)}, 10).values()
            yield [name, milliseconds(peer), milliseconds(ours), ratio(peer, ours)]

    with far_away(stage.registry, ROUND_TRIP_SECONDS) as registry:
        with far_away(stage.api_server, ROUND_TRIP_SECONDS) as api_server:
            title = f"With {ROUND_TRIP_SECONDS * 1e3:.0f} ms added to each round trip"
            table(title, ["Bundle", "crane and opm", "Ours", "As fast"], rows(Route(stage, registry, api_server)))


def tenfold(bundle: Path, folder: Path) -> Path:
    """A copy of `bundle` with its CRDs repeated under other API groups, to ten times the size."""
    grown = Path(shutil.copytree(bundle, folder / f"{bundle.name}-x10", copy_function=shutil.copyfile))
    texts = [file.read_text() for file in sorted((bundle / "manifests").iterdir())]
    crds = [text for text in texts if re.search(r"^kind: CustomResourceDefinition$", text, re.M)]
    missing = 9 * size_of(bundle)
    for index, crd in enumerate(itertools.cycle(crds)):
        if missing <= 0:
            break
        group = re.findall(r"^  group: (\S+)$", crd, re.M)[0]
        missing -= (grown / f"manifests/copy-{index}.yaml").write_text(crd.replace(group, f"copy{index}.{group}"))
    return grown


def growth(stage: Stage) -> None:
    def rows(route: Route) -> Rows:
        for name in GROWN:
            for bundle in stage.bundles / name, tenfold(stage.bundles / name, stage.work):
                image = stage.push_bundle(bundle)
                sides = {"ours": route.ours(image, "--split"), "peer": route.peer(image)}
                try:
                    fill(stage, sides["peer"])
                except Failed as failure:
                    if "exceeded" not in str(failure):
                        raise
                    del sides["peer"]
                times = contest(stage, sides, 5)
                peaks = contest(stage, {"ours": sides["ours"]}, 3, True)
                peer = milliseconds(times["peer"]) if "peer" in times else "refused: too large"
                checks = in_turns({"ours": partial(measure, validation(stage, [bundle]))}, stage.runs(5))
                yield [
                    label(bundle),
                    peer,
                    milliseconds(times["ours"]),
                    megabytes(peaks["ours"]),
                    milliseconds(checks["ours"]),
                ]

    columns = ["Bundle", "crane and opm", "Ours, with `--split`", "Our peak memory", "`validate`"]
    table("At ten times the size", columns, rows(Route(stage)))


def validation(stage: Stage, bundles: list[Path]) -> Side:
    def side(meter: Meter) -> None:
        # To call a bundle invalid or too large is a finished job too.
        meter.run([stage.binary, "validate", *bundles], codes=(0, 3, 4))

    return side


def validate(stage: Stage) -> None:
    bundles = sorted(path for path in stage.bundles.iterdir() if path.is_dir())
    side, size = validation(stage, bundles), sum(map(size_of, bundles)) / 1e6
    sides = {"time": partial(measure, side), "peak": partial(measure, side, True)}
    times, peaks = in_turns(sides, stage.runs(5)).values()
    seconds = statistics.median(times)
    rates = [f"{len(bundles) / seconds:.1f}", f"{size / seconds:.0f}"]
    row = [f"{len(bundles)} ({size:.0f} MB)", milliseconds(times), *rates, megabytes(peaks)]
    table("`validate`, in one call", ["Bundles", "Time", "Bundles a second", "MB a second", "Peak memory"], [row])


def previews(stage: Stage) -> None:
    def timed(bundles: list[Path], *words: str) -> list[str]:
        def ours(meter: Meter) -> None:
            meter.run([stage.binary, *words, *bundles])

        sides = {"validate": partial(measure, validation(stage, bundles)), "ours": partial(measure, ours)}
        checks, times = in_turns(sides, stage.runs(10)).values()
        return [f"`{words[0]}`", label(bundles[-1]), milliseconds(checks), milliseconds(times), ratio(times, checks)]

    def rows() -> Rows:
        for name in BUNDLES:
            yield timed([stage.bundles / name], "render", "-n=operators", "--cert-provider=cert-manager")
        for package, versions in UPGRADES.items():
            yield timed([stage.bundles.parent / f"upgrades/{package}-{version}" for version in versions], "diff")

    table("`render` and `diff`", ["Command", "Bundle", "`validate` on the same", "The command", "As long"], rows())
