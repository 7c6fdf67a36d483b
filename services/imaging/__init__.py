"""From a DMSA renal scan to the risk that a urinary infection comes back."""
