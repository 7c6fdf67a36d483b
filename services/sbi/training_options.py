"""Declares the options of `febris train sbi`."""

from typing import Annotated

from febris.shared.modelling.options import (
    DroppedColumns,
    LabelColumn,
    LabelsFile,
    Option,
    PatientColumn,
    TrainingOptions,
)


class SbiOptions(TrainingOptions, frozen=True):
    """These options name the columns that are not inputs, and set what a cut must be certified for."""

    label: LabelColumn = None
    id: PatientColumn = None
    labels: LabelsFile = None
    time: Annotated[str | None, Option("The episode's date. Default: the only column of dates.", "COLUMN")] = None
    drop: DroppedColumns = ()
    exposed: Annotated[str | None, Option("Whether antibiotics were given in the 48 hours before.", "COLUMN")] = None
    antibiotic_days: Annotated[str | None, Option("Days of antibiotics, to count those spared.", "COLUMN")] = None
    npv: Annotated[
        float, Option("The NPV to certify, in percent. Default: 99.", "PERCENT", minimum=50, maximum=99.99)
    ] = 99.0
    npv_exposed: Annotated[
        float,
        Option("The NPV to certify after antibiotics. Default: 95.", "PERCENT", minimum=50, maximum=99.99),
    ] = 95.0
    miss_cap: Annotated[
        float, Option("The most infections to miss, in percent. Default: 5.", minimum=0, maximum=100)
    ] = 5.0
    with_care: Annotated[bool, Option("Use ventilation, lines, origin and planning too.")] = False

    def targets(self) -> dict[str, float]:
        """Return each stratum's target NPV as a fraction.

        The defaults are the paper's: withholding antibiotics calls for more certainty than stopping them.
        """
        npv, npv_exposed = round(self.npv / 100, 6), round(self.npv_exposed / 100, 6)
        return {"all": npv, "unexposed": npv, "exposed": npv_exposed}
