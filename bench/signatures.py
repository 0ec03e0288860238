"""The section that measures verifying a signature."""

import os
import statistics
import subprocess
from collections.abc import Iterator
from functools import partial

from commands import BUNDLES, ROUND_TRIP_SECONDS
from delay import far_away
from figures import in_turns, milliseconds, ratio, table
from sides import Command, Meter, measure
from stage import Stage

FORMATS = {"The `.sig` tag": "false", "A Sigstore bundle": "true"}


def signatures(stage: Stage) -> None:
    def cosign(*arguments: str) -> None:
        environment = {**os.environ, "COSIGN_PASSWORD": ""}
        subprocess.run(["cosign", *arguments], cwd=stage.work, env=environment, capture_output=True, check=True)

    def side(command: Command, meter: Meter) -> None:
        meter.run(command)

    def rows(registry: str, round_trip: float) -> Iterator[list[str]]:
        for name, image in images.items():
            reference, key = f"{registry}/{image}", stage.work / "cosign.pub"
            plain: Command = [stage.binary, "unpack", reference, "--plain-http", registry]
            commands: dict[str, Command] = {
                "peer": ["cosign", "verify", "--key", key, "--insecure-ignore-tlog", "--allow-http-registry", reference],
                "plain": plain,
                "ours": [*plain, "--verify-key", key],
            }
            sides = {label: partial(measure, partial(side, command)) for label, command in commands.items()}
            peer, without, ours = in_turns(sides, stage.runs(20)).values()
            added = statistics.median(ours) - statistics.median(without)
            shown = f"{added / round_trip:.1f} round trips" if round_trip else f"{added * 1e3:.1f} ms"
            yield [name, *map(milliseconds, (peer, without, ours)), shown, ratio(peer, ours)]

    cosign("generate-key-pair")
    images: dict[str, str] = {}
    for name, as_a_bundle in FORMATS.items():
        images[name] = stage.push(f"signed-{as_a_bundle}", stage.bundles / BUNDLES[0], "manifests", "metadata")
        offline = ["-y", "--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"]
        reference = f"{stage.registry}/{images[name]}"
        cosign("sign", "--key=cosign.key", *offline, f"--new-bundle-format={as_a_bundle}", reference)

    columns = ["Format", "`cosign verify`", "`unpack`", "With `--verify-key`", "Added", "As fast as cosign"]
    table("Verifying a signature", columns, rows(stage.registry, 0))
    with far_away(stage.registry, ROUND_TRIP_SECONDS) as registry:
        title = f"The same, with {ROUND_TRIP_SECONDS * 1e3:.0f} ms added to each round trip"
        table(title, columns, rows(registry, ROUND_TRIP_SECONDS))
