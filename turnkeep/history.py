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
        self._catalog, self._threads = services_of(memory).catalog, services_of(memory).threads

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return self._memory.history(self._user_id, self._thread_id)

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._memory.add(self._user_id, self._thread_id, messages)

    def clear(self) -> None:
        thread = self._catalog.thread(self._user_id, self._thread_id)
        self._memory.forget(self._user_id, thread_id=self._thread_id)
        if thread:
            self._threads.reserve(thread)
