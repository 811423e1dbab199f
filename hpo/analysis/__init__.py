"""The statistics that compare optimizers."""
