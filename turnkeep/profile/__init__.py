"""Pure: learning and superseding preferences and facts."""
