#!/usr/bin/env python3
"""Installed as pentad-tokenize. It finds its package from its own place, so the tree may move."""

import os
import sys

# The token cache hashes this file alone. The package's checksum is @CHECKSUM@.
here = os.path.dirname(os.path.realpath(__file__))
sys.path[0] = os.path.join(here, os.path.relpath("@pkgdatadir@", "@bindir@"))
sys.dont_write_bytecode = True

if __name__ == "__main__":
    from pentad_tokenize.main import main

    sys.exit(main("@VERSION@"))
