"""Dopamine replay memories, with compressed frames and vectorised sampling."""
