"""Contrived bundles, each at a tenth of its usual size, at that size, and at ten times it."""

import json
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from figures import table
from stage import Stage

DEMO = Path(__file__).parent.parent / "tests/fixtures/demo"
CSV = "manifests/demo.clusterserviceversion.yaml"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\n"
# More than any limit on threads, since memory must not grow with the cores.
THREADS = 16

Files = dict[str, str]


def volumes(count: int) -> Files:
    field = f"volumes: [{'{},' * count}]\n{' ' * 16}containers:"
    return {CSV: (DEMO / CSV).read_text().replace("containers:", field)}


def csvs(maps: int) -> Files:
    text = (DEMO / CSV).read_text() + f"extra: [{'{a: 1},' * maps}]\n"
    return {f"manifests/{index}.yaml": text for index in range(7)} | {CSV: text}


def keys(count: int) -> Files:
    members = "".join(f"k{count - index}: 0\n" for index in range(count))
    return {f"manifests/{index}.yaml": SECRET % f"s{index}" + members for index in range(10)}


def faulty_documents(count: int) -> Files:
    return {f"manifests/{'n' * 250}.yaml": ("kind: A\n" + f"a: {'x' * 200}\n" * 6 + "---\n") * count}


def documents_on_a_line(count: int) -> Files:
    return {"manifests/line.json": "{}" * count + json.dumps({"a": "x" * count * 125})}


def owned_crds(count: int) -> Files:
    owned = [{"name": f"a{index}.b.c", "version": "v1", "kind": "A"} for index in range(count)]
    spec = {
        "description": "é" * count * 1500,
        "install": {"strategy": "deployment"},
        "customresourcedefinitions": {"owned": owned},
    }
    csv = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "metadata": {"name": "a"}}
    return {CSV: json.dumps(csv | {"spec": spec}, ensure_ascii=False)}


def comments(count: int, glued: bool) -> Files:
    tail = "".join(f'k{index}: "v"{"" if glued else " "}#c\n' for index in range(16))
    return {"manifests/list.yaml": SECRET % "a" + "list:\n" + f"- {'x' * 97}\n" * count + tail}


def examples(count: int) -> Files:
    annotation = f"""  annotations: {{alm-examples: '[{'{"":0},' * count}0]'}}\nspec:"""
    return {CSV: (DEMO / CSV).read_text().replace("spec:", annotation, 1)}


def many_files(count: int) -> Files:
    """Each just within the limit on values."""
    members = "".join(f"k{99_000 - index}: 0\n" for index in range(99_000))
    return {f"manifests/{index}.yaml": SECRET % f"s{index}" + members for index in range(count)}


def long_keys(count: int) -> dict[str, bytes]:
    """Nine of them come near the limits on bytes and on values at once, and are held in two encodings."""
    members = "".join(f"k{99_000 - index:016}: {'v' * 16}\n" for index in range(99_000))
    return {f"manifests/{index}.yaml": (SECRET % f"s{index}" + members).encode("utf-16") for index in range(count)}


def merges(count: int) -> Files:
    """They take the parser's time, and leave nothing in the map."""
    return {"manifests/merges.yaml": SECRET % "a" + f"data: {{{'<<: {},' * count}}}\n"}


def near_misses(count: int) -> Files:
    """Megabytes that gzip shrinks just too little, and on which its highest level is slowest."""
    noise = "".join(random.Random(0).choices("ab", [99, 1], k=10**6))
    return {f"manifests/{index}.yaml": SECRET % f"s{index}" + f"type: {noise}\n" for index in range(count)}


CASES: list[tuple[str, int, Callable[[int], Mapping[str, str | bytes]]]] = [
    ("A CSV with N empty volumes", 200_000, volumes),
    ("N small maps in `alm-examples`", 100_000, examples),
    ("Eight CSVs of N small maps", 499_000, csvs),
    ("Ten files of N keys", 499_000, keys),
    ("N faulty documents in a file with a long name", 16_380, faulty_documents),
    ("N empty documents and N × 125 bytes, on one line", 8_000, documents_on_a_line),
    ("A one-line CSV of N × 3 KB with N owned CRDs", 2_000, owned_crds),
    ('A list of N × 100 bytes, then 16 times `"v" #c`', 6_000, lambda count: comments(count, False)),
    ('The same with `"v"#c`', 6_000, lambda count: comments(count, True)),
    ("N files of 99,000 keys", 10, many_files),
    ("N files of 7 MB of keys, in UTF-16", 9, long_keys),
    ("N empty merges", 900_000, merges),
    ("N MB that nearly fit", 62, near_misses),
]


def cost(binary: Path, work: Path, arguments: list[str]) -> str:
    """Of one `unpack`, whose output is thrown away."""
    command = ["time", "-qf%M", "-o", work / "peak", binary, "unpack", *arguments]
    environment, start = {"RAYON_NUM_THREADS": str(THREADS), "PATH": "/usr/bin"}, time.perf_counter()
    null = subprocess.DEVNULL
    done = subprocess.run(list(map(str, command)), cwd=work, env=environment, stdout=null, stderr=null)
    seconds, peak = time.perf_counter() - start, int((work / "peak").read_text()) / 1024
    return f"{seconds:.2f} s, {peak:.0f} MiB, exit {done.returncode}"


def rows(binary: Path, work: Path) -> Iterator[list[str]]:
    for title, usual, files in CASES:
        row = [title, f"{usual:,}"]
        for size in (max(usual // 10, 1), usual, usual * 10):
            shutil.copytree(DEMO, work / "case")
            for name, content in files(size).items():
                (work / "case" / name).write_bytes(content.encode() if isinstance(content, str) else content)
            row.append(cost(binary, work, ["./case"]))
            shutil.rmtree(work / "case")
        yield row
    sources = [f"./{index}" for index in range(20_000)]
    for source in sources:
        shutil.copytree(DEMO, work / source)
    yield ["N directories", "2,000", *(cost(binary, work, sources[:count]) for count in (200, 2_000, 20_000))]


def proportion(stage: Stage) -> None:
    (stage.work / "proportion").mkdir()
    columns = ["Input", "N", "A tenth", "N", "Ten times"]
    table(f"Contrived bundles, in single runs on {THREADS} threads", columns, rows(stage.binary, stage.work / "proportion"))
