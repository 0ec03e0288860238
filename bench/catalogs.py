"""The section that measures reading a catalog."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from commands import size_of
from figures import Samples, in_turns, megabytes, milliseconds, ratio, table
from sides import Command, Meter, measure
from stage import Stage, variable

CATALOG = "catalogs/community-v4.19"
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


def catalog(stage: Stage) -> None:
    def figures(commands: dict[str, Command], weigh: bool) -> Iterator[Samples]:
        def side(command: Command, meter: Meter) -> None:
            meter.run(command)

        sides = {name: partial(measure, partial(side, command), weigh) for name, command in commands.items()}
        return iter(in_turns(sides, stage.runs(3 if weigh else 5)).values())

    def rows() -> Iterator[list[str]]:
        real = Path(variable("BUNDLE_CORPUS"), CATALOG)
        for folder in real, tenfold(real, stage.work):
            commands: dict[str, Command] = {
                "peer": [variable("PEER_OPM"), "alpha", "list", "channels", folder],
                "list": [stage.binary, "catalog", "list", "--catalog", folder],
                "resolve": [stage.binary, "catalog", "resolve", PACKAGE, "--catalog", folder],
            }
            for weigh, show in (False, milliseconds), (True, megabytes):
                peer, listing, resolving = figures(commands, weigh)
                what = f"{'Peak memory' if weigh else 'Time'}, {size_of(folder) / 1e6:.0f} MB"
                yield [what, show(peer), show(listing), ratio(peer, listing), show(resolving)]

    table("Reading a catalog", ["", "opm", "`catalog list`", "opm over ours", "`catalog resolve`"], rows())
