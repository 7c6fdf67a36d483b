"""Calling CDS Hooks as an EHR would."""

import uuid


def call(patient, hook="patient-view", prefetch=None, **context):
    context = {"patientId": patient, "userId": "Practitioner/7"} | context
    return {"hook": hook, "hookInstance": str(uuid.uuid4()), "context": context} | (
        {"prefetch": prefetch} if prefetch else {}
    )


def cards(served, patient, hook="patient-view", **more):
    response = served.client.post(f"/cds-services/febris-{hook}", json=call(patient, hook, **more))
    assert response.status_code == 200, response.text
    return response.json()["cards"]
