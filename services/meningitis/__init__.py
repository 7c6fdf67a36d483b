"""Bacterial or viral meningitis in children, by rules that a clinician can read (Gowin et al. 2017)."""
