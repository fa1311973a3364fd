"""Readers of chat exports: from a file to conversations of LangChain messages, with no database."""
