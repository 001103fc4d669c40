"""Throw-away TLS credentials. Whoever can reach an open Dask port can run code as its owner."""

from distributed import Security

# Workers get the credentials in this variable, which other users cannot read, so that no key is left in a file.
VARIABLE = "MPISCAR_DASK_CREDENTIALS"

_CERTIFICATE = "-----BEGIN CERTIFICATE-----"


def new_credentials() -> str:
    """A private key and its self-signed certificate, as PEM text."""
    temporary = Security.temporary()
    return temporary.tls_worker_key + temporary.tls_worker_cert


def security(credentials: str) -> Security:
    key, marker, rest = credentials.partition(_CERTIFICATE)
    roles = ("scheduler", "worker", "client")
    return Security(
        require_encryption=True,
        tls_ca_file=marker + rest,
        **{f"tls_{role}_key": key for role in roles},
        **{f"tls_{role}_cert": marker + rest for role in roles},
    )
