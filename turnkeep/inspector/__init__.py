"""The local page that `turnkeep ui` opens. Its HTTP routes are private."""
