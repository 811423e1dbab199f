"""Code that reads users' files, cuts recordings into windows and splits the examples."""
