"""Runs the named cases, or all of them. A missed target is printed; answers that disagree fail the run."""

import sys

import comparisons  # noqa: F401  (registers its cases)
import scale  # noqa: F401
from measure import CASES, DISAGREED


def main() -> int:
    names = sys.argv[1:] or list(CASES)
    if unknown := set(names) - set(CASES):
        print(f"no such case: {', '.join(unknown)}; there are {', '.join(CASES)}", file=sys.stderr)
        return 2
    for name in names:
        print(f"\n## {name}: {CASES[name].__doc__}\n", flush=True)
        CASES[name]()
    if DISAGREED:
        print(f"\nthe answers disagree in: {', '.join(DISAGREED)}")
    return 1 if DISAGREED else 0


if __name__ == "__main__":
    sys.exit(main())
