"""Clinical definitions that every model shares: windows, samples, treatment, signs, guards and doubts."""
