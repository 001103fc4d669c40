"""Throw-away TLS credentials. Whoever can reach an open Dask port can run code as its owner."""

import _ssl
import ctypes
import ssl
from typing import Any

from distributed import Security

# Workers get the credentials in this variable, which other users cannot read, so that no key is left in a file.
VARIABLE = "MPISCAR_DASK_CREDENTIALS"

_CERTIFICATE = "-----BEGIN CERTIFICATE-----"
_clear_errors = getattr(ctypes.PyDLL(getattr(_ssl, "__file__", None)), "ERR_clear_error", lambda: None)


class _Socket(ssl.SSLSocket):
    """Starts each call with an empty error queue, as OpenSSL asks and Python does not.

    Recent OpenSSL keeps the error of a write to a closed socket in the thread's queue, and Python then raises it on
    the next, healthy socket. One lost worker would take other connections with it.
    """

    def read(self, *arguments: Any, **options: Any) -> Any:
        _clear_errors()
        return super().read(*arguments, **options)

    def send(self, *arguments: Any, **options: Any) -> int:
        _clear_errors()
        return super().send(*arguments, **options)

    def do_handshake(self, *arguments: Any, **options: Any) -> None:
        _clear_errors()
        super().do_handshake(*arguments, **options)


class Credentials(Security):
    """Dask's `Security`, on the sockets above. Other sockets of the process are left as they are."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_listen_args(role))


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _Socket
    return arguments


def new_credentials() -> str:
    """A private key and its self-signed certificate, as PEM text."""
    temporary = Security.temporary()
    return temporary.tls_worker_key + temporary.tls_worker_cert


def security(credentials: str) -> Security:
    key, marker, rest = credentials.partition(_CERTIFICATE)
    roles = ("scheduler", "worker", "client")
    return Credentials(
        require_encryption=True,
        tls_ca_file=marker + rest,
        **{f"tls_{role}_key": key for role in roles},
        **{f"tls_{role}_cert": marker + rest for role in roles},
    )
