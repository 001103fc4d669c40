import mpiscar


def analysed(model, out=None, until="analyze", **tables):
    """Without Dask, whose start would take longer than these small runs."""
    return mpiscar.run({"model": model, "dask": {"mode": "serial"}, **tables}, out, until=until)
