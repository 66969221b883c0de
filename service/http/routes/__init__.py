"""The HTTP interface, one module per topic."""
