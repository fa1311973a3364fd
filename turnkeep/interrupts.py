"""Putting Ctrl-C off for a moment.

Python raises `KeyboardInterrupt` anywhere, even after a `with` has taken a lock and before it answers for it.
A process that lives on, such as a notebook, would then keep that lock, or that transaction, for good.
"""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 1.0


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Raise a Ctrl-C at the end of the block. If the block takes another second, or at a second press, it is stopped.

    It does nothing in other threads, which get no signals, or where the application handles Ctrl-C itself.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pending: list[threading.Timer] = []

    def raise_pending() -> None:
        if pending:
            pending.pop().cancel()
            raise KeyboardInterrupt

    def put_off(*received: object) -> None:
        raise_pending()
        pending.append(second_press := threading.Timer(_PATIENCE_SECONDS, _thread.interrupt_main))
        second_press.start()

    signal.signal(signal.SIGINT, put_off)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        raise_pending()
