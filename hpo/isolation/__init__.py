"""Keeping the trials of the user's code apart, each in a folder and a process of its own."""
