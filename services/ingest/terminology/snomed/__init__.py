"""Reading a release of SNOMED CT, and working out what its concepts mean."""
