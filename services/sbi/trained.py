"""A trained model as it is stored: JSON, never a pickle."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from shared.errors import FebrisError
from shared.training import columns
from shared.training.certification import Certificate
from shared.training.cohort import Feature, require_columns
from shared.training.metrics import Flags
from shared.training.predictor import Predictor

FILE = "model.json"
FORMAT = 1

TARGET_NPV = {"all": 0.99, "unexposed": 0.99, "exposed": 0.95}
"""The paper's: withholding antibiotics calls for more certainty than stopping them."""


class Roles(msgspec.Struct, frozen=True):
    """The columns of a table that are not inputs."""

    label: str
    patient: str | None = None
    time: str | None = None
    exposed: str | None = None
    antibiotic_days: str | None = None

    def strata(self, table: pl.DataFrame) -> dict[str, Flags]:
        if self.exposed is None:
            return {"all": np.ones(len(table), bool)}
        require_columns(table, [self.exposed])
        exposed = columns.flags(table, self.exposed)
        return {"unexposed": ~exposed, "exposed": exposed}


class Stratum(msgspec.Struct, frozen=True):
    predictor: Predictor
    certificate: Certificate


class Trained(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    roles: Roles
    features: tuple[Feature, ...]
    strata: dict[str, Stratum]

    @classmethod
    def read(cls, folder: Path) -> "Trained":
        try:
            trained = msgspec.json.decode((folder / FILE).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            raise FebrisError(f"{folder} is not a folder that `febris train` wrote: {error}.") from error
        if trained.format > FORMAT:
            raise FebrisError(f"{folder} was written by a newer Febris (format {trained.format}). Upgrade Febris.")
        return trained
