"""A stand-in for CuPy. It runs each of a kernel's threads in plain Python, and its arrays are as strict as CuPy's:
they do not turn into NumPy's unasked, and do not mix with them.
"""

from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


def on_device(value):
    if isinstance(value, tuple | list):
        return type(value)(*map(on_device, value)) if hasattr(value, "_fields") else type(value)(map(on_device, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def contents(value, *, host_allowed=False):
    if isinstance(value, DeviceArray):
        return value.memory
    if isinstance(value, tuple | list):
        return type(value)(contents(item, host_allowed=host_allowed) for item in value)
    if isinstance(value, np.ndarray) and value.ndim and not host_allowed:
        raise TypeError("Unsupported type numpy.ndarray")
    return value


def device_function(function, *, host_allowed=False):
    def call(*arguments, **options):
        options = {key: contents(value) for key, value in options.items()}
        return on_device(function(*contents(arguments, host_allowed=host_allowed), **options))

    return call


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, memory):
        self.memory = memory

    def get(self, order="C"):
        return self.memory.copy(order)

    def set(self, array):
        self.memory[...] = array

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return device_function(getattr(ufunc, method))(*arguments, **options)

    def __array_function__(self, function, _, arguments, options):
        return device_function(function)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        member = getattr(self.memory, name)
        return device_function(member) if callable(member) else on_device(member)

    def __getitem__(self, index):
        return on_device(self.memory[contents(index, host_allowed=True)])

    def __setitem__(self, index, value):
        self.memory[contents(index, host_allowed=True)] = contents(value)

    def __len__(self):
        return len(self.memory)

    def __float__(self):
        return float(self.memory)

    def __complex__(self):
        return complex(self.memory)

    def __bool__(self):
        return bool(self.memory)


class Stream:
    """Launches that are captured wait until their graph is launched."""

    captured = None

    def __init__(self, non_blocking):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def begin_capture(self):
        Stream.captured = []

    def end_capture(self):
        launches, Stream.captured = Stream.captured, None
        return SimpleNamespace(launch=lambda: [launch() for launch in launches])


def _jit():
    jit = SimpleNamespace(blockIdx=SimpleNamespace(), blockDim=SimpleNamespace(), threadIdx=SimpleNamespace())

    def as_kernel(function):
        def launch(grid, block, arguments):
            values = contents(arguments)

            def run():
                jit.blockDim.x = block[0]
                for thread in range(grid[0] * block[0]):
                    jit.blockIdx.x, jit.threadIdx.x = divmod(thread, block[0])
                    function(*values)

            run() if Stream.captured is None else Stream.captured.append(run)

        return launch

    jit.rawkernel = lambda device=False: (lambda function: function) if device else as_kernel
    return jit


def _module(name, **members):
    made = ModuleType(name)
    vars(made).update(members, __spec__=ModuleSpec(name, None))
    return made


def modules():
    """For sys.modules."""
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1,
        setDevice=lambda number: None,
        getDeviceProperties=lambda number: {"name": b"stand-in"},
        deviceGetPCIBusId=str,
        memGetInfo=lambda: (8e9, 8e9),
    )
    members = {name: getattr(np, name) for name in np.__all__}
    members |= {name: device_function(f) for name, f in members.items() if callable(f) and not isinstance(f, type)}
    members |= {name: device_function(getattr(np, name), host_allowed=True) for name in ("asarray", "array")}
    members |= {"linalg": SimpleNamespace(eigh=device_function(np.linalg.eigh)), "ndarray": DeviceArray}
    members |= {"cuda": SimpleNamespace(Stream=Stream, runtime=runtime)}
    return {"cupy": _module("cupy", **members), "cupyx": _module("cupyx", jit=_jit())}
