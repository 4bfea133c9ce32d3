"""The switching environment for other frameworks."""
