"""A simulated craniotomy under a simulated camera, for the demo and for tests."""
