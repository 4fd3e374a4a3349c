import sys

from mde_core.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
