"""From an experiment file to stored results: the plan, the scheduler and Ray's workers."""
