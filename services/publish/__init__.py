"""Serves assessments as RiskAssessments and writes them back to the EHR."""
