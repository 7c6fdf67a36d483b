"""Reading FHIR R4 JSON into facts."""
