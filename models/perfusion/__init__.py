"""The change in oxygen saturation and blood content at tracked places."""
