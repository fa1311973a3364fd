"""The steps of a turn. Each takes the state and the turn, and returns an update to the state."""
