"""One turn of a conversation: its steps, its lock, and the check of who may run it."""
