"""Compiled acting and updating, losses and optimisers."""
