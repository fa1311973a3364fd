"""Who reads a stored message for facts."""

Reader = str | None
"""None for nobody."""

PLAIN = "plain"
