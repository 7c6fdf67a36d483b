"""This module lists the model's inputs and their columns. A table with these columns can train a model for live use."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import nan

from febris.services.sbi.readings import Readings

SUMMARIES = ("mean", "min", "max", "median", "last", "slope", "count")


@dataclass(frozen=True, eq=False)
class Input:
    """An Input is one thing that the model is told of an admission, in one or more columns."""

    column: str
    wording: str
    """This has a place for the value, or else the words for yes and for no on either side of a bar."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Return its columns. The one that is watched for drift comes first."""
        return (self.column,)

    def in_words(self, values: Mapping[str, float]) -> str:
        """Return its value as an assessment words it, such as `14 months old`."""
        yes, bar, no = self.wording.partition("|")
        value = values.get(self.column)
        if value is None:
            return f"{self.column.replace('_', ' ')} not known" if self.column != "male" else "sex not known"
        if bar:
            return yes if value else no
        return self.wording.format(value)


@dataclass(frozen=True, eq=False)
class Measure(Input):
    """A Measure is an input that summarises the results of one concept in the window. Its wording is its name."""

    concept: str
    unit: str
    normal: float = nan
    """This is about the middle of a child's normal range, for learners that must fill a gap."""
    summary: str = "mean"

    def summarised(self, readings: Readings | None) -> dict[str, float]:
        """Return the value of its column, or nothing where there are no readings."""
        return {self.column: readings.summaries()[SUMMARIES.index(self.summary)]} if readings else {}

    def in_words(self, values: Mapping[str, float]) -> str:
        """Return its name, value and unit, such as `CRP 12 mg/L`."""
        value = values.get(self.column)
        return f"{self.wording} not measured" if value is None else f"{self.wording} {value:.4g} {self.unit}".strip()


class Vital(Measure):
    """A Vital is a vital sign, which gives a column for each of the SUMMARIES."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Return a column for each summary, such as `heart_rate_mean`."""
        return tuple(f"{self.column}_{summary}" for summary in SUMMARIES)

    def summarised(self, readings: Readings | None) -> dict[str, float]:
        """Return every summary, or only a count of 0 where there are no readings."""
        if readings is None:
            return {self.columns[-1]: 0}
        return dict(zip(self.columns, readings.summaries(), strict=True))

    def in_words(self, values: Mapping[str, float]) -> str:
        """Return its range, such as `heart rate 96 to 140 /min`."""
        least, most = values.get(self.columns[1]), values.get(self.columns[2])
        if least is None:
            return f"{self.wording} not measured"
        if least == most:
            return f"{self.wording} {least:.4g} {self.unit}"
        return f"{self.wording} {least:.4g} to {most:.4g} {self.unit}"


CHRONIC_CONCEPTS = tuple(
    f"chronic-{kind}"
    for kind in (
        *("neuromuscular", "cardiovascular", "respiratory", "renal", "gastrointestinal", "blood-or-immune"),
        *("metabolic", "congenital", "malignancy", "neonatal", "transplant", "other"),
    )
)


class Chronic(Input):
    """Chronic is the input that counts the body systems with a complex chronic condition."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Return the count's column, and then a yes-or-no column for each system."""
        return self.column, *(concept.replace("-", "_") for concept in CHRONIC_CONCEPTS)


REQUIRED = (
    Vital("heart_rate", "heart rate", "heart-rate", "/min"),
    Vital("respiratory_rate", "respiratory rate", "respiratory-rate", "/min"),
    Vital("systolic_mmhg", "systolic pressure", "systolic-pressure", "mm Hg"),
    Vital("diastolic_mmhg", "diastolic pressure", "diastolic-pressure", "mm Hg"),
    Vital("temperature_c", "temperature", "temperature", "°C"),
    Vital("spo2_percent", "SpO2", "spo2", "%"),
)
WEIGHT = Measure("weight_kg", "weight", "weight", "kg", summary="last")
NEUTROPHILS = Measure("neutrophils_1e9_l", "neutrophils", "neutrophils", "×10⁹/L", normal=5, summary="max")
MEASURES = (
    *REQUIRED,
    Vital("fio2_percent", "FiO2", "fio2", "%"),
    WEIGHT,
    NEUTROPHILS,
    Measure("wbc_1e9_l", "blood white cells", "wbc", "×10⁹/L", normal=9.5, summary="max"),
    Measure("crp_mg_l", "CRP", "crp", "mg/L", normal=5, summary="max"),
    Measure("procalcitonin_ng_ml", "procalcitonin", "procalcitonin", "ng/mL", normal=0.1, summary="max"),
    Measure("lactate_mmol_l", "lactate", "lactate", "mmol/L", normal=1.25, summary="max"),
    Measure("bands_percent", "bands", "bands-percent", "%", normal=3),
    Measure("lymphocytes_percent", "lymphocytes", "lymphocytes-percent", "%", normal=40),
    Measure("haemoglobin_g_dl", "haemoglobin", "haemoglobin", "g/dL", normal=12.5),
    Measure("platelets_1e9_l", "platelets", "platelets", "×10⁹/L", normal=300),
    Measure("esr_mm_h", "ESR", "esr", "mm/h", normal=8),
    Measure("sodium_mmol_l", "sodium", "sodium", "mmol/L", normal=140),
    Measure("potassium_mmol_l", "potassium", "potassium", "mmol/L", normal=4.2),
    Measure("bicarbonate_mmol_l", "bicarbonate", "bicarbonate", "mmol/L", normal=23),
    Measure("urea_nitrogen_mg_dl", "urea nitrogen", "urea-nitrogen", "mg/dL", normal=12),
    Measure("creatinine_mg_dl", "creatinine", "creatinine", "mg/dL", normal=0.5),
    Measure("glucose_mg_dl", "glucose", "glucose", "mg/dL", normal=85),
    Measure("albumin_g_dl", "albumin", "albumin", "g/dL", normal=4.2),
    Measure("bilirubin_mg_dl", "bilirubin", "bilirubin", "mg/dL", normal=0.6),
    Measure("alt_u_l", "ALT", "alt", "U/L", normal=25),
    Measure("inr", "INR", "inr", "", normal=1),
    Measure("ph", "pH", "ph", "", normal=7.38),
    Measure("pco2_mmhg", "pCO2", "pco2", "mm Hg", normal=40),
    Measure("urine_white_cells_hpf", "urine white cells", "urine-wbc", "per field", normal=2),
)
CHRONIC = Chronic("chronic_count", "complex chronic conditions in {:.0f} systems")
CARE = (
    Input("ventilated", "ventilated|not ventilated"),
    Input("central_line", "a central line|no central line"),
    Input("from_emergency", "came from the emergency department|did not come from the emergency department"),
    Input("from_ward", "came from a ward|did not come from a ward"),
    Input("planned", "a planned admission|an unplanned admission"),
)
"""These inputs are used only on request, since feeds often carry them late, or only once the stay has been coded."""

INPUTS = (
    Input("age_months", "{:.0f} months old"),
    Input("male", "male|female"),
    Input("days_before_picu", "{:.1f} days in hospital before the PICU"),
    CHRONIC,
    *MEASURES,
    *CARE,
)
INPUT_OF = {column: each for each in INPUTS for column in each.columns}

USUAL_MEDIANS = {
    "age_months": (6, 200),
    "temperature_c": (33, 42),
    "spo2_percent": (60, 100),
    "fio2_percent": (20, 100),
    "systolic_mmhg": (50, 170),
    "diastolic_mmhg": (25, 110),
    "weight_kg": (3, 90),
    "wbc_1e9_l": (2, 40),
    "neutrophils_1e9_l": (1, 30),
    "platelets_1e9_l": (50, 800),
    "lactate_mmol_l": (0.4, 7),
    "haemoglobin_g_dl": (8.5, 18),
    "urea_nitrogen_mg_dl": (6, 50),
    "creatinine_mg_dl": (0.1, 3),
    "glucose_mg_dl": (50, 300),
    "albumin_g_dl": (1.5, 6),
    "bilirubin_mg_dl": (0.1, 3),
    "pco2_mmhg": (20, 80),
}
"""A PICU's median outside these means another unit, which would make the live service clear the wrong children."""


def level_in(column: str) -> str:
    """Return the input whose level a column holds, or an empty string for a slope, a count or an unknown column."""
    return INPUT_OF[column].column if column in INPUT_OF and not column.endswith(("_slope", "_count")) else ""
