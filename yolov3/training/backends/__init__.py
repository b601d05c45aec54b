"""One training step, as TensorFlow and JAX each compile and distribute it."""
