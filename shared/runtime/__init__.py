"""The one runtime that keeps every model's assessments current."""
