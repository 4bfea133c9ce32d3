"""Keras layers, and networks that describe them."""
