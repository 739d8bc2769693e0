"""Runs the named cases, or all of them. A missed target is printed; answers that disagree fail the run."""

import sys

import comparisons  # noqa: F401  (registers its cases)
import individuals  # noqa: F401
import likelihoods  # noqa: F401
import page  # noqa: F401
import scale  # noqa: F401
import scans  # noqa: F401
import shapes  # noqa: F401
from cases import run_cases

if __name__ == "__main__":
    sys.exit(run_cases())
