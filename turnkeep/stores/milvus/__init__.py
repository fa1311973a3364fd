"""Milvus as the vector index."""
