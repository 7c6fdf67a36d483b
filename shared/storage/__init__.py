"""The log and state ports, and their SQLite adapters."""
