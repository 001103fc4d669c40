"""Sizes and times as messages show them."""


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if count < 999.5 or unit == "PB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def time_text(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    unit, length = ("s", 1) if seconds < 100 else ("min", 60) if seconds < 6000 else ("h", 3600)
    return f"{seconds / length:,.0f} {unit}"
