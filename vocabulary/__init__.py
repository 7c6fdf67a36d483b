"""The rules that derive the built-in tables from a release of each vocabulary. This package is not installed."""

from pathlib import Path

RULES = Path(__file__).parent / "rules"
