"""The demo bundle in images whose other layers are large, or built to cost."""

import random
import subprocess
import tarfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path

from figures import table
from proportion import DEMO, THREADS, cost, near_misses
from stage import Stage

# Each file's path and content.
Layer = Iterable[tuple[str, bytes]]
GZIP = ["gzip", "-1"]
ZSTD_LARGEST_WINDOW = ["zstd", "-q", "--long=25"]
MB = 10**6


def demo() -> Layer:
    return [(str(file.relative_to(DEMO)), file.read_bytes()) for file in DEMO.rglob("*") if file.is_file()]


def base(count: int, size: int) -> Layer:
    """Hexadecimal digits shrink by half, as programs do."""
    noise = random.Random(0)
    return ((f"usr/{index}", noise.randbytes(size // 2).hex().encode()) for index in range(count))


def zeros(count: int, size: int) -> Layer:
    return ((f"zeros/{index}", bytes(size)) for index in range(count))


def empty_files(count: int, path: str) -> Layer:
    return ((path.format(index), b"") for index in range(count))


def cases() -> Iterator[tuple[str, list[str], list[Layer]]]:
    yield "`tests/fixtures/demo` alone", GZIP, []
    yield "The same on a base of 20 MB", GZIP, [base(1_000, 20_000)]
    yield "The same on a base of 200 MB in 10,000 files", GZIP, [base(10_000, 20_000)]
    yield "3 GB of zeros, in gzip", GZIP, [zeros(30, 100 * MB)]
    yield "260,000 empty files", GZIP, [empty_files(260_000, "{}")]
    yield "400,000 nested folders", GZIP, [empty_files(400, "{}/" + "a/" * 1_000 + "file")]
    windows = [zeros(1, (40 + index) * MB) for index in range(8)]
    bundle = ((name, text.encode()) for name, text in near_misses(62).items())
    layers = [empty_files(148_000, "{:0100}"), *windows, bundle]
    yield "Full zstd windows, 148,000 files and a full bundle together", ZSTD_LARGEST_WINDOW, layers


def write(layer: Layer, compressor: list[str], path: Path) -> Path:
    with open(path, "wb") as file, subprocess.Popen(compressor, stdin=subprocess.PIPE, stdout=file) as child:
        with tarfile.open(fileobj=child.stdin, mode="w|") as archive:
            for name, content in layer:
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, BytesIO(content))
    return path


def layers(stage: Stage) -> None:
    def rows() -> Iterator[list[str]]:
        for number, (title, compressor, below) in enumerate(cases()):
            files = [write(layer, compressor, stage.work / str(index)) for index, layer in enumerate([*below, demo()])]
            image = f"{stage.registry}/{stage.push_layers(f'layers-{number}', files)}"
            yield [title, cost(stage.binary, stage.work, [image, "--plain-http", stage.registry])]

    table(f"Large and hostile images, in single runs on {THREADS} threads", ["Image", "`unpack`"], rows())
