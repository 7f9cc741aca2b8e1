"""The memory bandwidth for an operator's streams, from the C++ loops of stream_loop.h."""

import ctypes
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from torch import Tensor

import tilewise
from peers.timing import Call


class BandwidthBaseline:
    def __init__(self, library: Path) -> None:
        self._run = ctypes.CDLL(str(library)).tilewise_run_stream_loop

    def make_loops(self, streams: Sequence[Tensor], in_place: bool) -> dict[Call, int]:
        """Every variant of the loop, each with its pass count per call."""
        if in_place:  # The loop overwrites its streams.
            streams = [stream.clone() for stream in streams]
        addresses = (ctypes.c_void_p * len(streams))(*(stream.data_ptr() for stream in streams))
        size = streams[0].nbytes
        pass_count = max(1, (1 << 22) // size)  # Enough to hide the cost of ctypes.
        thread_count = tilewise.num_threads()

        def call(thread_count: int, prefetch: bool, streaming: bool) -> object:
            shape = len(streams), in_place, ctypes.c_int64(size)
            return self._run(addresses, *shape, thread_count, prefetch, streaming, pass_count)

        variants = [(thread_count, False, False)]
        if size < 1 << 20:
            variants += [(1, False, False)]
        else:
            variants += [
                (thread_count, True, False),
                (thread_count, False, True),
                (thread_count, True, True),
            ]
        return {partial(call, *variant): pass_count for variant in variants}
