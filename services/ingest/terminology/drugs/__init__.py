"""The names, routes and package codes of medicines."""
