"""The rules that derive the built-in code tables from a release of each vocabulary. They are not installed."""
