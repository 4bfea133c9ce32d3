"""Tasks and the schedule that cycles through them. Imports no TensorFlow."""
