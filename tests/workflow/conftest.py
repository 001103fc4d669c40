from tests.parallel.conftest import solved

__all__ = ["solved"]
