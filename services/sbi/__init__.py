"""Ruling out serious bacterial infection at PICU admission (Martin et al. 2022)."""
