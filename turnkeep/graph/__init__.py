"""The graph: its nodes, its wiring, and the entry point for `langgraph.json`."""
