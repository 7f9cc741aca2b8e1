"""Tilewise against PyTorch, JAX, TensorFlow and NumPy, from Python. `make bench` runs it."""
