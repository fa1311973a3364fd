"""The transcript: writing it, reading it, summarising it, and the backlog of slow work."""
