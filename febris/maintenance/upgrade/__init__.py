"""Upgrades a cluster's Redis from format 1, in which each model's service had its own copy of every patient."""
