"""Turns an assessment into a FHIR R4 RiskAssessment, or into an Observation if it has measurements and no risk."""

from typing import Any

from febris.services.publish.wording import DISCLAIMER, rationale
from febris.shared.chart.facts import ISSUER, RECORD_NUMBER, identifier_in, is_derived, type_of
from febris.shared.chart.time import iso
from febris.shared.modelling.assessment import Assessment, Lane, Prediction, Revision, as_percentage, in_percent

Json = dict[str, Any]

IDENTIFIER_SYSTEM = "urn:febris:assessment"
SPLIT_FUNCTION = "split-renal-function"
MAY_BE_OUT_OF_DATE = "may-be-out-of-date"

_UCUM = "http://unitsofmeasure.org"
# As R4 words its rule ras-2, a prediction with no probability[x] at all fails it, and servers that apply the rule
# (Medplum does) reject the resource. So the absence is stated.
_NO_PROBABILITY = {
    "extension": [{"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}]
}


def system_uri(name: str) -> str:
    """Return the URI of one of Febris's own code systems, such as `verdict`."""
    return f"urn:febris:{name}"


def display_of(code: str) -> str:
    """Return the display of a code that is its own label, such as `Low risk` for `low-risk`."""
    return code.replace("-", " ").capitalize()


def _coding(system: str, code: str, display: str = "") -> Json:
    return {"system": system_uri(system), "code": code, **({"display": display} if display else {})}


def _identifier(name: str | None) -> Json:
    system, value = identifier_in(name or "") or ("", "")
    system = "" if system == RECORD_NUMBER or system.startswith(ISSUER) else system
    return {"identifier": {**({"system": system} if system else {}), "value": value}} if value else {}


def _reference(key: str, *, for_ehr: bool, name: str | None = None) -> Json:
    """Return a Reference. The EHR does not know the id that Febris gave to a resource which came without one."""
    if identifier_in(key) or (for_ehr and is_derived(key)):
        return {"type": type_of(key), **(_identifier(name or key) or {"display": f"{type_of(key)} sent without an id"})}
    return {"reference": key}


def _prediction(prediction: Prediction, period: Json) -> Json:
    found: Json = {
        "outcome": {"coding": [_coding("outcome", prediction.outcome, prediction.label)], "text": prediction.label}
    }
    if prediction.probability is not None:
        found["probabilityDecimal"] = as_percentage(prediction.probability)
        found["rationale"] = f"{prediction.label}: {in_percent(prediction.probability)}."
    else:
        found["probabilityRange"] = _NO_PROBABILITY
    if prediction.risk is not None:
        found |= {"qualitativeRisk": {"coding": [_coding("score", prediction.risk)]}, "rationale": prediction.rationale}
    if prediction.relative_risk is not None:
        found["relativeRisk"] = prediction.relative_risk
    return found | {"whenPeriod": period}


def _status(assessment: Assessment, *, withdrawn: bool, amends: bool) -> str:
    if withdrawn:
        return "entered-in-error"
    if assessment.preliminary:
        return "preliminary"
    return "amended" if amends else "final"


def _observation(revision: Revision, whole: Json) -> Json:
    """Return the measurements as an Observation, with as much of the `whole` RiskAssessment as fits."""
    components = [
        {
            "code": {"coding": [_coding("measurement", each.code, each.label)], "text": each.label},
            "valueQuantity": {"value": each.value, "unit": each.unit, "system": _UCUM, "code": each.unit},
        }
        for each in revision.assessment.measurements
    ]
    return {
        "resourceType": "Observation",
        "status": whole["status"],
        "code": {"coding": [_coding("measurement", SPLIT_FUNCTION)], "text": display_of(SPLIT_FUNCTION)},
        "subject": whole["subject"],
        "effectiveDateTime": iso(revision.period[0]),
    } | ({"component": components} if components else {})


def as_fhir(revision: Revision, *, version: int | None = None, for_ehr: bool = False, amends: bool = False) -> Json:
    """Return a revision as a resource. The EHR's copy has no id, as the EHR chooses that and goes by the identifier."""
    assessment = revision.assessment
    period = dict(zip(("start", "end"), map(iso, revision.period), strict=True))
    predictions = [_prediction(prediction, period) for prediction in assessment.predictions]
    verdict = display_of(assessment.verdict)
    predictions[0]["qualitativeRisk"] = {"coding": [_coding("verdict", assessment.verdict, verdict)], "text": verdict}
    predictions[0]["rationale"] = rationale(revision)
    meta: Json = {} if version is None else {"versionId": str(version), "lastUpdated": iso(revision.as_of)}
    meta["tag"] = [
        _coding("grade", revision.grade),
        *([_coding("lane", Lane.SILENT)] if revision.lane is Lane.SILENT else []),
    ]
    basis = [_reference(key, for_ehr=for_ehr) for key in assessment.basis]
    scans = [each for key, each in zip(assessment.basis, basis, strict=True) if type_of(key) == "ImagingStudy"]
    resource: Json = {
        "resourceType": "RiskAssessment",
        "id": None if for_ehr else revision.id,
        "meta": meta,
        "identifier": [{"system": IDENTIFIER_SYSTEM, "value": revision.id}],
        "status": _status(assessment, withdrawn=revision.withdrawn, amends=amends),
        "method": {
            "coding": [_coding("model", revision.model) | {"version": revision.version}],
            "text": f"Febris {revision.model} model, version {revision.version}, {revision.grade} grade",
        },
        "subject": _reference(revision.patient, for_ehr=for_ehr, name=revision.identifier),
        "encounter": assessment.encounter and _reference(assessment.encounter, for_ehr=for_ehr),
        "occurrenceDateTime": iso(revision.as_of),
        "basis": basis,
        "prediction": predictions,
        "note": [{"text": text} for text in (*assessment.notes, DISCLAIMER)],
    }
    if revision.resource_type == "Observation":
        kept = {name: resource[name] for name in ("id", "meta", "identifier", "method")}
        notes = [{"text": text} for text in (rationale(revision), *assessment.notes, DISCLAIMER)]
        resource = _observation(revision, resource) | kept | {"derivedFrom": scans, "note": notes}
    elif assessment.measurements:
        resource["contained"] = [_observation(revision, resource) | {"id": "split"}]
        resource["basis"] = [*basis, {"reference": "#split"}]
    return {name: value for name, value in resource.items() if value}


def with_warning(resource: Json, warning: str) -> Json:
    """Return a resource that says why it may be out of date: to a program by a tag, and to a reader in a first note."""
    tags = [*resource["meta"]["tag"], _coding("freshness", MAY_BE_OUT_OF_DATE, display_of(MAY_BE_OUT_OF_DATE))]
    notes = [{"text": f"{warning} This may be out of date."}, *resource["note"]]
    return resource | {"meta": resource["meta"] | {"tag": tags}, "note": notes}
