"""The 24 states of a charging module, told apart by sample entropies and a hybrid-kernel ELM."""
