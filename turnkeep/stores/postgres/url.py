"""Reading a postgresql:// URL. No error quotes it, since it may hold a password."""

import re
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from turnkeep.errors import UsageError

SCHEMA = "turnkeep"
POOL_SIZE = 10

# As libpq splits it: a `?` in the password does not start the options.
_URL = re.compile(r"[^:]+://((?:[^@/]*@)?[^?]*)\??(.*)", re.DOTALL)
_NOTICE_A_DEAD_SERVER = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "30000"}
_MALFORMED = (
    "the PostgreSQL URL is malformed or has an unknown option: write postgresql://user:password@host:5432/database, "
    "with @, / and % in the password as %40, %2F and %25"
)


@dataclass(frozen=True)
class PostgresUrl:
    label: str
    schema: str
    pool_size: int
    parameters: dict[str, Any] = field(repr=False)

    @classmethod
    def read(cls, url: str) -> Self:
        """`schema` and `pool_size` are turnkeep's options, and the rest are libpq's."""
        place, query = match.groups() if (match := _URL.match(url)) else ("", "")
        options = dict(option.partition("=")[::2] for option in query.split("&") if option)
        schema, pool_size = unquote(options.pop("schema", SCHEMA)), options.pop("pool_size", str(POOL_SIZE))
        if not re.fullmatch("[a-z_][a-z0-9_]{0,62}", schema):
            raise UsageError("the URL's schema must be up to 63 small letters, digits and underscores")
        if not re.fullmatch("[1-9][0-9]{0,3}", pool_size):
            raise UsageError(f"the URL's pool_size must be a number of connections, such as {POOL_SIZE}")
        try:
            given = conninfo_to_dict(f"postgresql://{place}?{'&'.join(map('='.join, options.items()))}")
        except (psycopg.Error, UnicodeError):
            given = None
        # With a bare @ or / in it, libpq takes part of a password for the address.
        address = place.partition("@")[2] if re.match("[^/]*@", place) else place
        if given is None or "@" in address or not re.fullmatch("[0-9,]*", str(given.get("port", ""))):
            raise UsageError(_MALFORMED)
        label = f"postgresql://{address}" + ("" if schema == SCHEMA else f"?schema={schema}")
        parameters = {**_NOTICE_A_DEAD_SERVER, "fallback_application_name": "turnkeep", **given}
        return cls(label, schema, int(pool_size), {**parameters, "client_encoding": "UTF8"})
