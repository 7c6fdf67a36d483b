"""Invasive E. coli disease in adults, by published exposure groups."""
