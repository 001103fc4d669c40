"""Jobs for the report's tests, and a reader of the data in a page."""

import base64
import gzip
import json
import re

import numpy as np
import pandas as pd

QUICK = {"dask": {"mode": "serial"}, "qcnn": {"steps": 150, "restarts": 1}}
XORX = QUICK | {"model": {"name": "xorx", "n": 12}}
NO_SCARS = {"name": "custom", "n": 5, "terms": ["ZZ", ["X", 0.9], ["Z", 0.8]]}


def decode(text):
    header, _, planes = gzip.decompress(base64.b64decode(text)).partition(b"\n")

    def with_arrays(value):
        if "dtype" not in value:
            return value
        width = np.dtype(value["dtype"]).itemsize
        own = np.frombuffer(planes, np.uint8, width * value["length"], value["offset"])
        return own.reshape(width, -1).T.copy().view(value["dtype"]).ravel()

    return json.loads(header, object_hook=with_arrays)


def page_data(page):
    return {name: decode(text) for name, text in re.findall('data-name="(.*?)">(.*?)<', page)}


def point_pages(page):
    return [decode(text) for text in re.findall("<article .*?<script .*?>(.*?)<", page)]


def page_table(data):
    return pd.DataFrame({column["name"]: column["values"] for column in data["table"]["columns"]})
