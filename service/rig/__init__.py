"""The camera as the operator sets it up: its sensor, source, exposure and references."""
