"""Forgetting: what matches, what derives from it, erasure and expiry."""
