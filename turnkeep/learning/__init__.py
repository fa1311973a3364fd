"""Facts and preferences, learned from the user's own words."""
