"""Declares the options of `febris train ied`."""

from typing import Annotated

from febris.shared.modelling.options import Option, TrainingOptions


class IedOptions(TrainingOptions, frozen=True):
    """These options bound the period in which an adult's index visit must lie."""

    since: Annotated[str | None, Option("The first day for an index visit.", "DATE", also_evaluates=True)] = None
    until: Annotated[str | None, Option("The last day for an index visit.", "DATE", also_evaluates=True)] = None
