"""Codes, units and words, and what they mean to Febris."""
