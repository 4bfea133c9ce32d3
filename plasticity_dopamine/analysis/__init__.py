"""Tables and figures from run directories. Imports no TensorFlow."""
