"""`Memory`, and the services behind it that join the stores to the pure logic."""
