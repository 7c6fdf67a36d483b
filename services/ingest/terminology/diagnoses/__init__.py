"""The words of diagnoses, procedures and reports' conclusions."""
