"""The live path: from the source's newest frame to a result that may be shown."""
