"""The job file: its model, how it is read, and its mapping rules."""
