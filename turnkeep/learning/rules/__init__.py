"""Patterns that read facts and preferences without a model."""
