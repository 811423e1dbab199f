"""Reading users' files, and cutting and splitting what they hold."""
