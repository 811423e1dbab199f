"""Loading the user's code, and noticing when it or its data has changed."""
