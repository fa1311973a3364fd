"""Memory over HTTP: turns in OpenAI's protocol, and the rest of `Memory`. It needs the `serve` extra."""

from turnkeep.errors import missing_extra

try:
    import fastapi  # noqa: F401
    import uvicorn  # noqa: F401
except ImportError as error:
    raise missing_extra("The server", "serve") from error

from turnkeep.server.app import create_app

__all__ = ["create_app"]
