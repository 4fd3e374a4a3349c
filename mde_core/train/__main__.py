"""`python -m mde_core.train` is `mde train`."""

import sys

from mde_core.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
