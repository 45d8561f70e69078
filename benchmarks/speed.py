"""Compare time, memory and held-out gain with other methods: ``make bench``."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import scmend
from benchmarks import datasets, peers, scores
from benchmarks.measuring import measure_seconds
from benchmarks.tables import print_tables

#: Fast methods are run several times, in turns, and the median is reported.
_REPEATS = {"scmend": 5, "magic": 5, "alra": 1}
#: Each input's data set, and its number of cells if it is a subset.
_INPUTS = {
    "1,000 cells of pbmc3k": ("pbmc3k", 1000),
    "pbmc3k": ("pbmc3k", None),
    "kang_ifnb": ("kang_ifnb", None),
}


def _measure_warm_runs(repeats: dict[str, int]) -> Iterator[list[str]]:
    for title, (name, n_cells) in _INPUTS.items():
        split = scores.split_molecules(datasets.load(name)[:n_cells].copy())
        times = {method: [] for method in repeats}
        figures = {}
        for index in range(max(repeats.values())):
            for method in (method for method, count in repeats.items() if index < count):
                run = peers.run_method(method, split.train)
                times[method].append(run.seconds)
                if index == 0:
                    gain = scores.compute_method_gain(method, run.estimate, split)
                    figures[method] = (
                        f"{run.peak / 1e9:.2f}",
                        f"{run.added / 1e9:.2f}",
                        f"{gain:.3f}",
                    )
        for method, seconds in times.items():
            ratio = median(seconds) / median(times["scmend"])
            timing = f"{median(seconds):.2f}", f"{ratio:.1f}"
            yield [title, peers.TITLES[method], *timing, *figures[method]]


def _measure_cold_runs() -> Iterator[list[str]]:
    counts = scores.split_molecules(datasets.load("pbmc3k")).train
    for method, repeats in _REPEATS.items():
        times = [
            peers.run_method(method, counts, cold=True).process_seconds for _ in range(repeats)
        ]
        yield [peers.TITLES[method], f"{median(times):.2f}"]


def _measure_threads() -> Iterator[list[str]]:
    for name in ("pbmc3k", "kang_ifnb"):
        impute = partial(scmend.pp.impute, datasets.load(name).X)
        impute()
        # The thread counts alternate, so that both meet the same load.
        rounds = [[measure_seconds(partial(impute, n_jobs=n)) for n in (1, 2)] for _ in range(7)]
        one, two = map(median, zip(*rounds, strict=True))
        yield [name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"]


if __name__ == "__main__":
    header = ["Set", "Method", "Seconds", "x scmend", "Peak GB", "Added GB", "Held-out gain"]
    print_tables(
        {
            "speed": (partial(_measure_warm_runs, _REPEATS), header),
            "cold": (_measure_cold_runs, ["pbmc3k", "Seconds"]),
            "threads": (_measure_threads, ["Set", "One thread", "Two threads", "Ratio"]),
            "deepimpute": (partial(_measure_warm_runs, {"scmend": 1, "deepimpute": 1}), header),
        }
    )
