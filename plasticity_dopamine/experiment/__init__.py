"""Turns Gin files into a run: configuration, checks, the runner and resuming."""
