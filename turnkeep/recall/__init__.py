"""Finding the past passages that bear on a question, and keeping their index."""
