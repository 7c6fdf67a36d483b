"""This module declares the parts of FHIR R4 resources that Febris reads. The decoder skips the rest."""

from msgspec import Raw, field

from febris.services.ingest.fhir.datatypes import (
    Codeable,
    Coding,
    Element,
    Identifier,
    Period,
    Quantity,
    Range,
    Ratio,
    Reference,
)

READ_TYPES = (
    "Patient",
    "Encounter",
    "Location",
    "Observation",
    "DiagnosticReport",
    "Specimen",
    "ServiceRequest",
    "Condition",
    "Procedure",
    "ImagingStudy",
    "Medication",
    "MedicationRequest",
    "MedicationDispense",
    "MedicationAdministration",
    "MedicationStatement",
    "AllergyIntolerance",
)


class Meta(Element, frozen=True):
    """A Meta holds the two stamps that order a resource's versions."""

    version_id: str | int = ""
    last_updated: str = ""


class Head(Element, frozen=True):
    """A Head is just enough of a resource to tell its type."""

    resource_type: str = ""


class Resource(Head, frozen=True):
    """A Resource has the fields that Febris reads from every type. Contained resources stay as JSON."""

    id: str = ""
    meta: Meta = Meta()
    identifier: tuple[Identifier, ...] = ()
    contained: tuple[Raw, ...] = ()
    status: str = ""


class Link(Element, frozen=True):
    """A Link joins a Patient to another. The types `replaced-by` and `replaces` are merges."""

    other: Reference = Reference()
    type: str = ""


class Patient(Resource, frozen=True):
    """A Patient gives birth, sex, death and merges. Its names stay as JSON, so that no flaw in one can set it aside."""

    name: Raw = Raw()
    gender: str = ""
    birth_date: str = ""
    deceased_boolean: bool = False
    deceased_date_time: str = ""
    link: tuple[Link, ...] = ()


class Location(Resource, frozen=True):
    """A Location is a unit, a room or a bed, which may lie within another."""

    name: str = ""
    type: tuple[Codeable, ...] = ()
    physical_type: Codeable = Codeable()
    part_of: Reference | None = None


class Ingredient(Element, frozen=True):
    """An Ingredient of a Medication is a coded substance or another Medication."""

    item_codeable_concept: Codeable = Codeable()
    item_reference: Reference | None = None
    is_active: bool = True


class Medication(Resource, frozen=True):
    """A Medication is a product that orders and doses refer to. It belongs to no patient."""

    code: Codeable = Codeable()
    form: Codeable = Codeable()
    ingredient: tuple[Ingredient, ...] = ()


class Annotation(Element, frozen=True):
    """An Annotation is a free-text note."""

    text: str = ""


class Clinical(Resource, frozen=True):
    """A Clinical is any resource that is about a patient."""

    subject: Reference | None = None
    encounter: Reference | None = None
    reason_code: tuple[Codeable, ...] = ()
    reason_reference: tuple[Reference, ...] = ()
    note: tuple[Annotation, ...] = ()


class ClassHistory(Element, frozen=True):
    """A ClassHistory is an earlier class of an Encounter, as when an emergency visit became an admission."""

    class_: Coding = field(default=Coding(), name="class")
    period: Period = Period()


class EncounterLocation(Element, frozen=True):
    """An EncounterLocation says where the patient was during a part of an Encounter."""

    location: Reference = Reference()
    physical_type: Codeable = Codeable()
    status: str = ""
    period: Period = Period()


class Diagnosis(Element, frozen=True):
    """A Diagnosis points from an Encounter to a Condition."""

    condition: Reference = Reference()


class Hospitalization(Element, frozen=True):
    """A Hospitalization says where an admitted patient came from, and how they left."""

    admit_source: Codeable = Codeable()
    discharge_disposition: Codeable = Codeable()


class Encounter(Clinical, frozen=True):
    """An Encounter is a visit or an admission, with the places where it was spent."""

    class_: Coding = field(default=Coding(), name="class")
    class_history: tuple[ClassHistory, ...] = ()
    priority: Codeable = Codeable()
    type: tuple[Codeable, ...] = ()
    period: Period = Period()
    location: tuple[EncounterLocation, ...] = ()
    diagnosis: tuple[Diagnosis, ...] = ()
    hospitalization: Hospitalization = Hospitalization()
    part_of: Reference | None = None


class Component(Element, frozen=True):
    """A Component is one part of an Observation with its own code and value, such as a systolic pressure."""

    code: Codeable = Codeable()
    value_quantity: Quantity | None = None
    value_codeable_concept: Codeable | None = None
    value_string: str | None = None
    value_boolean: bool | None = None
    value_integer: int | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_sampled_data: Element | None = None
    value_attachment: Element | None = None
    value_reference: Element | None = None
    value_period: Element | None = None
    value_date_time: str | None = None
    value_time: str | None = None
    value_markdown: str | None = None
    data_absent_reason: Codeable | None = None
    interpretation: tuple[Codeable, ...] = ()
    reference_range: tuple[Range, ...] = ()


class Observation(Clinical, frozen=True):
    """An Observation is a result, a vital sign or a panel. It has all the fields of a Component."""

    code: Codeable = Codeable()
    value_quantity: Quantity | None = None
    value_codeable_concept: Codeable | None = None
    value_string: str | None = None
    value_boolean: bool | None = None
    value_integer: int | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_sampled_data: Element | None = None
    value_attachment: Element | None = None
    value_reference: Element | None = None
    value_period: Element | None = None
    value_date_time: str | None = None
    value_time: str | None = None
    value_markdown: str | None = None
    data_absent_reason: Codeable | None = None
    interpretation: tuple[Codeable, ...] = ()
    reference_range: tuple[Range, ...] = ()
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: Period = Period()
    issued: str = ""
    specimen: Reference | None = None
    based_on: tuple[Reference, ...] = ()
    has_member: tuple[Reference, ...] = ()
    derived_from: tuple[Reference, ...] = ()
    component: tuple[Component, ...] = ()
    extension: Raw = field(default_factory=Raw)
    """This stays as JSON, since only a susceptibility's is read."""


class DiagnosticReport(Clinical, frozen=True):
    """A DiagnosticReport lists a test's results, or states its conclusion, or both."""

    code: Codeable = Codeable()
    effective_date_time: str = ""
    effective_period: Period = Period()
    issued: str = ""
    specimen: tuple[Reference, ...] = ()
    based_on: tuple[Reference, ...] = ()
    result: tuple[Reference, ...] = ()
    conclusion: str = ""
    presented_form: tuple[Element, ...] = ()
    conclusion_code: tuple[Codeable, ...] = ()


class SpecimenCollection(Element, frozen=True):
    """A SpecimenCollection says when and how a Specimen was taken."""

    collected_date_time: str = ""
    collected_period: Period = Period()
    method: Codeable = Codeable()


class Specimen(Clinical, frozen=True):
    """A Specimen is a sample, which tells what material its results were made on."""

    type: Codeable = Codeable()
    collection: SpecimenCollection = SpecimenCollection()
    received_time: str = ""
    parent: tuple[Reference, ...] = ()


class ServiceRequest(Clinical, frozen=True):
    """A ServiceRequest is an order for a test or a procedure."""

    code: Codeable = Codeable()
    intent: str = ""
    do_not_perform: bool = False
    authored_on: str = ""
    occurrence_date_time: str = ""
    occurrence_period: Period = Period()
    order_detail: tuple[Codeable, ...] = ()
    specimen: tuple[Reference, ...] = ()


class Evidence(Element, frozen=True):
    """An Evidence is a sign or a symptom on which a Condition rests."""

    code: tuple[Codeable, ...] = ()


class Condition(Clinical, frozen=True):
    """A Condition is a diagnosis or a problem, which may be provisional, refuted or over."""

    code: Codeable = Codeable()
    clinical_status: Codeable = Codeable()
    verification_status: Codeable = Codeable()
    onset_date_time: str = ""
    onset_period: Period = Period()
    abatement_date_time: str = ""
    abatement_period: Period = Period()
    recorded_date: str = ""
    evidence: tuple[Evidence, ...] = ()


class Procedure(Clinical, frozen=True):
    """A Procedure is something that was done to the patient, such as an operation or a lumbar puncture."""

    code: Codeable = Codeable()
    performed_date_time: str = ""
    performed_period: Period = Period()
    outcome: Codeable = Codeable()
    complication: tuple[Codeable, ...] = ()


class Series(Element, frozen=True):
    """A Series of an ImagingStudy is read only for its modality."""

    modality: Coding = Coding()


class ImagingStudy(Clinical, frozen=True):
    """An ImagingStudy announces a study, whose images can be fetched from the PACS."""

    started: str = ""
    modality: tuple[Coding, ...] = ()
    series: tuple[Series, ...] = ()


class Repeat(Element, frozen=True):
    """A Repeat bounds a dosage's schedule, by dates, a duration or a number of doses, and says how often it repeats."""

    bounds_period: Period = Period()
    bounds_duration: Quantity = Quantity()
    count: float | str | None = None
    frequency: float | str | None = None
    period: float | str | None = None
    period_unit: str = ""


class Timing(Element, frozen=True):
    """A Timing is a dosage's schedule, given in full or as a code such as `BID`."""

    repeat: Repeat = Repeat()
    code: Codeable = Codeable()


class Dosage(Element, frozen=True):
    """A Dosage says by what route and for how long a medicine is given. The amount is not read."""

    sequence: int | str | None = None
    text: str = ""
    patient_instruction: str = ""
    additional_instruction: tuple[Codeable, ...] = ()
    route: Codeable = Codeable()
    method: Codeable = Codeable()
    timing: Timing = Timing()
    as_needed_boolean: bool = False
    as_needed_codeable_concept: Codeable | None = None


class Medicine(Clinical, frozen=True):
    """A Medicine is any use of a medication: an order, a supply, a dose or a statement."""

    medication_codeable_concept: Codeable = Codeable()
    medication_reference: Reference | None = None
    context: Reference | None = None
    category: tuple[Codeable, ...] | Codeable | str = ()
    effective_date_time: str = ""
    effective_period: Period = Period()


class DispenseRequest(Element, frozen=True):
    """A DispenseRequest says how long an order's supply lasts, and how often it may be repeated."""

    expected_supply_duration: Quantity = Quantity()
    number_of_repeats_allowed: int = 0
    validity_period: Period = Period()


class MedicationRequest(Medicine, frozen=True):
    """A MedicationRequest is a prescription or an inpatient order."""

    intent: str = ""
    do_not_perform: bool = False
    reported_boolean: bool = False
    priority: str = ""
    course_of_therapy_type: Codeable = Codeable()
    authored_on: str = ""
    dispense_request: DispenseRequest = DispenseRequest()
    dosage_instruction: tuple[Dosage, ...] = ()


class MedicationDispense(Medicine, frozen=True):
    """A MedicationDispense is a supply that a pharmacy prepared or handed over."""

    when_prepared: str = ""
    when_handed_over: str = ""
    days_supply: Quantity = Quantity()
    authorizing_prescription: tuple[Reference, ...] = ()
    dosage_instruction: tuple[Dosage, ...] = ()


class MedicationAdministration(Medicine, frozen=True):
    """A MedicationAdministration is one dose or infusion."""

    dosage: Dosage = Dosage()
    request: Reference | None = None


class MedicationStatement(Medicine, frozen=True):
    """A MedicationStatement reports that a patient takes or took a medicine, as at home."""

    date_asserted: str = ""
    dosage: tuple[Dosage, ...] = ()


class Reaction(Element, frozen=True):
    """A Reaction is what happened on one exposure to an allergen."""

    substance: Codeable = Codeable()
    manifestation: tuple[Codeable, ...] = ()
    description: str = ""
    severity: str = ""


class AllergyIntolerance(Clinical, frozen=True):
    """An AllergyIntolerance says what a patient reacts to. FHIR calls its subject `patient`."""

    subject: Reference | None = field(default=None, name="patient")
    code: Codeable = Codeable()
    clinical_status: Codeable = Codeable()
    verification_status: Codeable = Codeable()
    type: str = ""
    category: tuple[str, ...] = ()
    criticality: str = ""
    reaction: tuple[Reaction, ...] = ()


class Request(Element, frozen=True):
    """A Request is the method and the address of a Bundle's entry."""

    method: str = ""
    url: str = ""


class Response(Element, frozen=True):
    """A Response carries the version and the time of an entry in a history Bundle."""

    etag: str = ""
    last_modified: str = ""


class BundleEntry(Element, frozen=True):
    """A BundleEntry holds its resource as JSON, which is decoded once its type is known."""

    full_url: str | None = None
    resource: Raw = Raw()
    request: Request | None = None
    response: Response | None = None


class Bundle(Element, frozen=True):
    """A Bundle is decoded in this form first, which is fast but fails if any entry is malformed."""

    type: str | None = None
    entry: tuple[BundleEntry, ...] | None = None


class FlawedBundle(Element, frozen=True):
    """A FlawedBundle is a Bundle whose entries are decoded one by one, so that a bad one spoils no other."""

    type: str | None = None
    entry: tuple[Raw, ...] | None = None
