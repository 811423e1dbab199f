"""Running an experiment: what is left to do, and the loop that gets it done."""
