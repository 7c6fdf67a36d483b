"""Facts, their versions, and the chart that models read."""
