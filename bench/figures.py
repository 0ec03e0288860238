"""Takes samples in turns, and prints them."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

Samples = list[float]


def in_turns(sides: Mapping[str, Callable[[], float]], runs: int) -> dict[str, Samples]:
    """Runs each side once to warm up, then `runs` times. Each round starts with another side."""
    names = list(sides)
    for name in names:
        sides[name]()
    samples: dict[str, Samples] = {name: [] for name in names}
    for turn in range(runs):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(sides[name]())
    return samples


def summary(samples: Samples, unit: str, scale: float = 1, digits: int = 1) -> str:
    scaled = [sample * scale for sample in samples]
    low, median, high = statistics.quantiles(scaled, method="inclusive") if len(scaled) > 1 else scaled * 3
    return f"{median:.{digits}f} {unit} ({low:.{digits}f} to {high:.{digits}f})"


def milliseconds(seconds: Samples) -> str:
    return summary(seconds, "ms", 1e3)


def megabytes(sizes: Samples) -> str:
    return summary(sizes, "MB", 1e-6)


def ratio(above: Samples, below: Samples) -> str:
    return f"{statistics.median(above) / statistics.median(below):.2f}×"


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
