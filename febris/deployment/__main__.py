"""Rewrites the generated files in the repository's folder `deploy`, for `make deployment`."""

import sys
from pathlib import Path

from febris.catalogue import BUILT_IN
from febris.deployment.generator import repository_files, write_files

if __name__ == "__main__":
    write_files(repository_files(BUILT_IN), Path(sys.argv[1]))
