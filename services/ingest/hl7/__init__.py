"""Reading HL7 v2. A message is restated as FHIR resources, so that it yields the same facts."""
