"""Builds the FHIR resources that define Febris's output: its code systems, value sets and RiskAssessment profile.

No assessment claims the profile in `meta.profile`, since a validating server refuses a profile that it does not have.
"""

import uuid
from collections.abc import Iterable, Sequence

from febris.services.publish.resource import (
    IDENTIFIER_SYSTEM,
    MAY_BE_OUT_OF_DATE,
    SPLIT_FUNCTION,
    Json,
    display_of,
    system_uri,
)
from febris.shared.modelling.assessment import INSUFFICIENT_DATA, Grade, Lane
from febris.shared.modelling.codes import Codes
from febris.shared.modelling.model import ModelSpec

PROFILE = "urn:febris:profile:risk-assessment"

_VALUE_SETS = {"model": ("model",), "outcome": ("outcome",), "qualitative-risk": ("verdict", "score")}
"""Each value set holds the whole of these code systems."""


def _value_set_uri(name: str) -> str:
    return f"urn:febris:value-set:{name}"


def _heading(resource_type: str, name: str, url: str, description: str) -> Json:
    """Return the elements that every conformance resource has."""
    return {
        "resourceType": resource_type,
        "id": f"febris-{name}",
        "url": url,
        "name": "Febris" + name.title().replace("-", ""),
        "title": f"Febris {name.replace('-', ' ')}",
        "status": "active",
        "experimental": False,
        "publisher": "Febris",
        "description": description,
    }


def _concept(code: str, displays: Sequence[str]) -> Json:
    """Return a concept. Where models label one code differently, each label is a valid display."""
    first, *others = dict.fromkeys(displays)
    return {"code": code, "display": first} | ({"designation": [{"value": each} for each in others]} if others else {})


def _code_system(name: str, description: str, labels: Iterable[tuple[str, str]], *, is_complete: bool = True) -> Json:
    displays: dict[str, list[str]] = {}
    for code, label in labels:
        displays.setdefault(code, []).append(label)
    return _heading("CodeSystem", name, system_uri(name), description) | {
        "caseSensitive": True,
        "content": "complete" if is_complete else "fragment",
        **({"concept": [_concept(code, each) for code, each in displays.items()]} if displays else {}),
    }


def _self_labelled(codes: Iterable[str]) -> list[tuple[str, str]]:
    return [(str(code), display_of(code)) for code in codes]


def _codes_of(spec: ModelSpec) -> Codes:
    """Return a model's codes. If it declares none, only the verdicts that its card names are known."""
    return spec.codes or Codes(verdicts=list(spec.card.urgencies), outcomes={})


def _code_systems(specs: Sequence[ModelSpec], *, is_complete: bool) -> list[Json]:
    declared = [_codes_of(spec) for spec in specs]
    verdicts = [INSUFFICIENT_DATA, *(verdict for codes in declared for verdict in codes.verdicts)]
    scores = [INSUFFICIENT_DATA, *(score for codes in declared for score in codes.scores)]
    outcomes = [each for codes in declared for each in codes.outcomes.items()]
    measurements = _self_labelled([SPLIT_FUNCTION]) + [
        each for codes in declared for each in codes.measurements.items()
    ]
    of_models = (
        ("verdict", "A model's verdict on its main outcome.", _self_labelled(verdicts)),
        ("score", "The verdict of a clinical score that is given beside a model's own.", _self_labelled(scores)),
        ("outcome", "An outcome whose risk a model predicts.", outcomes),
        ("measurement", "A figure that Febris has measured itself.", measurements),
    )
    return [
        _code_system("model", "The model that made an assessment.", [(spec.name, spec.title) for spec in specs]),
        *(_code_system(*each, is_complete=is_complete) for each in of_models),
        _code_system("grade", "Where the parameters of a model's version come from.", _self_labelled(Grade)),
        _code_system("lane", "Whether clinicians are shown an assessment.", _self_labelled(Lane)),
        _code_system("freshness", "Whether an assessment awaits rescoring.", _self_labelled([MAY_BE_OUT_OF_DATE])),
    ]


def _value_set(name: str, systems: Sequence[str]) -> Json:
    uris = [system_uri(system) for system in systems]
    heading = _heading("ValueSet", name, _value_set_uri(name), f"Every code in {' and '.join(uris)}.")
    return heading | {"compose": {"include": [{"system": uri} for uri in uris]}}


def _profile(*, is_complete: bool) -> Json:
    """Return the profile as a differential, from which a server makes the snapshot."""

    def bound_to(name: str) -> Json:
        return {"binding": {"strength": "required" if is_complete else "extensible", "valueSet": _value_set_uri(name)}}

    elements: dict[str, Json] = {
        "identifier": {"min": 1, "short": "The assessment's id, which never changes"},
        "identifier.system": {"min": 1, "fixedUri": IDENTIFIER_SYSTEM},
        "identifier.value": {"min": 1},
        "method": {"min": 1, "short": "The model, with its version"} | bound_to("model"),
        "occurrence[x]": {"min": 1, "type": [{"code": "dateTime"}]},
        "prediction": {"min": 1, "short": "The main outcome comes first, and has the verdict"},
        "prediction.outcome": {"min": 1} | bound_to("outcome"),
        "prediction.probability[x]": {"min": 1, "short": "A percentage, or a Range that says why there is none"},
        "prediction.qualitativeRisk": bound_to("qualitative-risk"),
        "prediction.when[x]": {"min": 1, "type": [{"code": "Period"}]},
        "note": {"min": 1, "short": "Cautions, and the cuts that were in force"},
    }
    differential = [
        {"id": "RiskAssessment", "path": "RiskAssessment"},
        *({"id": f"RiskAssessment.{path}", "path": f"RiskAssessment.{path}"} | each for path, each in elements.items()),
    ]
    description = "One model's assessment of one episode of one patient."
    return _heading("StructureDefinition", "risk-assessment", PROFILE, description) | {
        "fhirVersion": "4.0.1",
        "kind": "resource",
        "abstract": False,
        "type": "RiskAssessment",
        "baseDefinition": "http://hl7.org/fhir/StructureDefinition/RiskAssessment",
        "derivation": "constraint",
        "differential": {"element": differential},
    }


def conformance_resources(specs: Sequence[ModelSpec]) -> list[Json]:
    """Return the resources for these models, each after those that it refers to."""
    is_complete = all(spec.codes for spec in specs)
    return [
        *_code_systems(specs, is_complete=is_complete),
        *(_value_set(name, systems) for name, systems in _VALUE_SETS.items()),
        _profile(is_complete=is_complete),
    ]


def as_transaction(resources: Iterable[Json]) -> Json:
    """Return a Bundle that puts each resource under its own id, so that loading it again replaces the last."""
    entries = [
        {
            "fullUrl": uuid.uuid5(uuid.NAMESPACE_URL, each["url"]).urn,
            "resource": each,
            "request": {"method": "PUT", "url": f"{each['resourceType']}/{each['id']}"},
        }
        for each in resources
    ]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}
