"""Ways to run a model's graph, and the device to run it on."""
