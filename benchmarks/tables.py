"""Print results as the Markdown tables in docs/benchmarks/."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence

type Rows = Iterable[Sequence[object]]


def print_table(title: str, header: Sequence[str], rows: Rows) -> None:
    """Print each row as soon as it is computed."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_benchmarks(benchmarks: Mapping[str, Callable[[], None]]) -> None:
    """Run the benchmarks that are named in ``sys.argv``, or all of them."""
    silence_warnings()
    for benchmark in _select_by_argv(benchmarks).values():
        benchmark()


def print_tables(tables: Mapping[str, tuple[Callable[[], Rows], Sequence[str]]]) -> None:
    """Print the tables named in ``sys.argv``, or all. Each is a row generator and a header."""
    silence_warnings()
    for name, (generate_rows, header) in _select_by_argv(tables).items():
        print_table(name.title(), header, generate_rows())


def silence_warnings() -> None:
    """Hide warnings and scmend's log messages, which would interrupt the tables."""
    logging.getLogger("scmend").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")


def _select_by_argv[T](items: Mapping[str, T]) -> dict[str, T]:
    return {name: items[name] for name in sys.argv[1:] or items}
