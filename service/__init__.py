"""The live pipeline and its HTTP and WebSocket interfaces."""
