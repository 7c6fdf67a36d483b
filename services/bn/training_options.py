"""Declares the options of `febris train uti`."""

from typing import Annotated

from febris.shared.modelling.options import DroppedColumns, Option, PatientColumn, TrainingOptions


class UtiOptions(TrainingOptions, frozen=True):
    """These options say how the network is refitted. A table's other columns are named after its nodes."""

    id: PatientColumn = None
    drop: DroppedColumns = ()
    prior_weight: Annotated[
        float | None, Option("How many children each row of the prior is worth.", minimum=0.001)
    ] = None
    fixed: Annotated[tuple[str, ...], Option("A node not to refit. Default: ContaminationRisk.", "NODE")] = ()
    latent_phenotype: Annotated[bool, Option("Do not assign phenotypes by clustering first.")] = False
    demo_models: Annotated[bool, Option("Start from the demo-grade network.")] = False
