"""A guard that keeps a process on this machine. Run as a script, it is the guarded command line."""

import sys
from contextlib import contextmanager

LOOPBACK = {"127.0.0.1", "::1", "localhost"}
_guards = []


class LeftLoopback(BaseException):
    """Not an Exception, so that no client can catch it and carry on."""


def _audit(event, arguments):
    if not _guards:
        return
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK:
        raise LeftLoopback(f"{event} for {host}")


sys.addaudithook(_audit)


@contextmanager
def loopback_only():
    _guards.append(None)
    try:
        yield
    finally:
        _guards.pop()


if __name__ == "__main__":
    with loopback_only():
        from mpiscar.cli import main

        main()
