"""Pure: token counts, window cuts, prompt assembly and summaries."""
