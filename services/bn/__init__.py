"""Urinary tract infection in children, by the Bayesian network of Ramsay et al. (2022)."""
