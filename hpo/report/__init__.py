"""The report, the tables and the figures that are derived from results."""
