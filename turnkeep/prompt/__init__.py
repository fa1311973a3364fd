"""Pure functions: token counts, the budget, window cuts and the assembly of a request."""
