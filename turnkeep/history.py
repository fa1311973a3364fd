"""A thread of the archive behind LangChain's chat-history interface."""

from collections.abc import Sequence

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage

from turnkeep.memory import Memory, services_of

__all__ = ["ChatHistory"]


class ChatHistory(BaseChatMessageHistory):
    """`messages` is the whole transcript, with no budget; `clear` forgets the thread."""

    def __init__(self, memory: Memory, user_id: str, thread_id: str) -> None:
        self._memory, self._user_id, self._thread_id = memory, user_id, thread_id
        services = services_of(memory)
        self._catalog, self._threads, self._reader = services.catalog, services.threads, services.reader

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        """The transcript for a prompt, so with a stand-in for each hidden message."""
        thread = self._catalog.thread(self._user_id, self._thread_id)
        return self._reader.history(thread, None, None, for_a_model=True) if thread else []

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._memory.add(self._user_id, self._thread_id, messages)

    def clear(self) -> None:
        thread = self._catalog.thread(self._user_id, self._thread_id)
        self._memory.forget(self._user_id, thread_id=self._thread_id)
        if thread:
            self._threads.reserve(thread)
