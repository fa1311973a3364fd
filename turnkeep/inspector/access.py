"""Who may use the inspector: a page from its own origin that holds this launch's token."""

import secrets
import threading

LOOPBACK = "127.0.0.1"


class Access:
    """Secrets travel in a URL's fragment, which no request or referrer carries, and then in a header.

    A cookie would be sent to every other port of this machine.
    """

    def __init__(self, port: int) -> None:
        self.origin = f"http://{LOOPBACK}:{port}"
        self.token = secrets.token_urlsafe(32)
        names = (LOOPBACK, "localhost")
        self._hosts = {f"{name}:{port}" for name in names} | set(names if port == 80 else ())
        self._ticket: str | None = None
        self._lock = threading.Lock()

    @property
    def url(self) -> str:
        return f"{self.origin}/#token={self.token}"

    def single_use_url(self) -> str:
        """For a browser's command line, which other accounts can read for as long as it runs."""
        self._ticket = secrets.token_urlsafe(32)
        return f"{self.origin}/#ticket={self._ticket}"

    def is_own_site(self, hosts: list[str], origins: list[str]) -> bool:
        """The Host check stops DNS rebinding, and the Origin check another site's page."""
        host = hosts[0].lower() if len(hosts) == 1 else ""
        return host in self._hosts and origins in ([], [f"http://{host}"])

    def admits(self, authorization: str) -> bool:
        return _bears(authorization, self.token)

    def redeem(self, authorization: str) -> bool:
        with self._lock:
            if self._ticket is None or not _bears(authorization, self._ticket):
                return False
            self._ticket = None
            return True


def _bears(authorization: str, secret: str) -> bool:
    return secrets.compare_digest(authorization.encode(errors="replace"), f"Bearer {secret}".encode())
