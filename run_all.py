"""Test every claim and write the results: the same as `infobench reproduce`."""

import sys

from infobench.cli import app

if __name__ == "__main__":
    app(["reproduce", *sys.argv[1:]], prog_name="infobench")
