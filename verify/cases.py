"""Cases that print Markdown tables, and their runner. The benchmarks use it too."""

import sys
from collections.abc import Callable

CASES: dict[str, Callable[[], None]] = {}
FAILED: list[str] = []


def case(function: Callable[[], None]) -> Callable[[], None]:
    CASES[function.__name__] = function
    return function


def header(*names: str) -> None:
    print("| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|", flush=True)


def line(*cells: object, holds: bool = True) -> None:
    print("| " + " | ".join(map(str, cells)) + (" |" if holds else " **missed** |"), flush=True)
    if not holds:
        FAILED.append(str(cells[0]))


def run_cases() -> int:
    """Runs the cases named on the command line, or all of them, and returns the exit status."""
    names = sys.argv[1:] or list(CASES)
    if unknown := set(names) - set(CASES):
        print(f"no such case: {', '.join(unknown)}; there are {', '.join(CASES)}", file=sys.stderr)
        return 2
    for name in names:
        print(f"\n## {name}: {CASES[name].__doc__}\n", flush=True)
        CASES[name]()
    if FAILED:
        print(f"\nfailed: {', '.join(FAILED)}")
    return 1 if FAILED else 0
