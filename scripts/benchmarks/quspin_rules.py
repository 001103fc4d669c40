"""X, Z and the blockade for QuSpin's `user_basis`.

They are compiled as in QuSpin's own PXP example, but step straight from one blockaded string to the next.
"""

import numba
import numpy as np
from quspin.basis.user import next_state_sig_32, op_sig_32


@numba.cfunc(op_sig_32, locals={"bit": numba.uint32})
def op(pointer, symbol, site, n, _):
    entry = numba.carray(pointer, 1)[0]
    bit = 1 << n - site - 1
    if symbol == ord("x"):
        entry.state ^= bit
    elif not entry.state & bit:
        entry.matrix_ele *= -1
    return 0


@numba.cfunc(next_state_sig_32)
def next_blockaded(previous, _counter, n, _):
    state = np.int64(previous)
    while True:
        state = ((state | state >> 1) + 1) & ~(state >> 1)
        if not state & state >> n - 1 & 1:
            return state
