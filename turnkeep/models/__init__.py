"""Chat and embedding clients, and the differences between providers."""
