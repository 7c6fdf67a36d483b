"""Settings, and reading the TOML files that people write."""
