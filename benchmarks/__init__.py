"""Run with `make bench`. docs/speed.md has the current figures."""
