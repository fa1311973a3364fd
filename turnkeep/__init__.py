"""Conversation memory for LangGraph agents."""
