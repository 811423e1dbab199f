"""Reading a problem's `start`: points to try first, and earlier results to learn from."""
