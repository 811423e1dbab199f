"""The `charging-module` workload, which tells 24 states apart with a hybrid-kernel ELM."""
