"""Memory for a coding agent: a space for each project, and the text that a session starts with."""
