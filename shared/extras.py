"""Says how to install training's libraries, which a plain install of Febris leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager

from febris.shared.errors import FebrisError

TRAINING_LIBRARIES = frozenset(
    {
        "polars",
        "duckdb",
        "sklearn",
        "xgboost",
        "statsmodels",
        "matplotlib",
        "pgmpy",
        "fastexcel",
        "growthcharts",
    }
)
"""The extra `febris[training]` brings the libraries that are imported under these names."""


@contextmanager
def explaining_missing_libraries() -> Iterator[None]:
    """Turn a failure to import one of training's libraries into an error that says how to install them."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in TRAINING_LIBRARIES:
            raise
        raise FebrisError(
            f"This needs the library {library}, which is not installed. Run: pip install 'febris[training]'"
        ) from None
