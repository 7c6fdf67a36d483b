"""Turns a hospital's feed into facts."""
