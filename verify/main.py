"""Runs the named cases, or all of them, in a scratch folder."""

import contextlib
import sys
import tempfile

import background  # noqa: F401  (registers its cases)
import bayenv  # noqa: F401
import beyond  # noqa: F401
import classifier  # noqa: F401
import defaults  # noqa: F401
import fsthet  # noqa: F401
import loci  # noqa: F401
import loci_measures  # noqa: F401
import sharing  # noqa: F401
import single_sites  # noqa: F401
import tsel  # noqa: F401
from cases import run_cases

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        sys.exit(run_cases())
