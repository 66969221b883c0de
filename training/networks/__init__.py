"""The networks. Only this package imports torch."""
