"""Runs the named cases, or all of them, in a scratch folder."""

import contextlib
import sys
import tempfile

import background  # noqa: F401  (registers its cases)
import bayenv  # noqa: F401
import classifier  # noqa: F401
import defaults  # noqa: F401
import fsthet  # noqa: F401
import tsel  # noqa: F401
from harness import CASES, MISSED


def main() -> int:
    names = sys.argv[1:] or list(CASES)
    if unknown := set(names) - set(CASES):
        print(f"no such case: {', '.join(unknown)}; there are {', '.join(CASES)}", file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name in names:
            print(f"\n## {name}: {CASES[name].__doc__}\n", flush=True)
            CASES[name]()
    if MISSED:
        print(f"\nmissed: {', '.join(MISSED)}")
    return 1 if MISSED else 0


if __name__ == "__main__":
    sys.exit(main())
