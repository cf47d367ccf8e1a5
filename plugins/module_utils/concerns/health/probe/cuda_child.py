"""Runs a kernel on some GPUs. This text is given to a Python of its own, so it imports nothing of ours.

Arguments: the directory of the driver's libraries (empty for the loader's choice), then PCI addresses.
Its last line of output is a list, in Python's notation, of the Attempt of ../state.py.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

TYPE_CHECKING = False  # typing, json and glob would take a third of this program's time
if TYPE_CHECKING:
    from typing import Any, Callable

TIMEOUT_VARIABLE = "GPUNODE_CUDA_TIMEOUT"
BLOCKS, THREADS, SEED = 4, 256, 0x5A5A5A5A
WORDS = BLOCKS * THREADS
# word[i] += i * i. The driver compiles it for whatever GPU there is, from Kepler on.
PTX = b"""
.version 6.0
.target sm_30
.address_size 64
.visible .entry add_squares(.param .u64 words)
{
    .reg .u32 %block, %width, %thread, %i, %word;
    .reg .u64 %base, %offset, %place;
    ld.param.u64 %base, [words];
    cvta.to.global.u64 %base, %base;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %i, %block, %width, %thread;
    mul.wide.u32 %offset, %i, 4;
    add.u64 %place, %base, %offset;
    ld.global.u32 %word, [%place];
    mad.lo.u32 %word, %i, %i, %word;
    st.global.u32 [%place], %word;
    ret;
}
"""
# libcuda asks for these by name. LD_LIBRARY_PATH would also hand Python the C library of a driver's container.
COMPANIONS = ("libnvidia-gpucomp.so.*", "libnvidia-nvvm.so.4", "libnvidia-ptxjitcompiler.so.1")


class Stop(Exception):
    pass


class Attempt:
    """The calls on one GPU, in a thread. They count as hung until they have ended."""

    def __init__(self, address: str) -> None:
        self.record: dict[str, Any] = {"address": address, "outcome": "hung", "call": "dlopen"}

    def stop(self, outcome: str, **more: Any) -> None:
        self.record.update(more, outcome=outcome)
        raise Stop

    def call(self, library: Any, name: str, *arguments: Any) -> None:
        self.record["call"] = name
        if not hasattr(library, name):
            self.stop("no_library", detail=f"libcuda.so.1 has no {name}")
        if code := getattr(library, name)(*arguments):
            self.stop("error", code=code)

    def start(self, work: Callable[..., None], *arguments: Any) -> threading.Thread:
        def run() -> None:
            with contextlib.suppress(Stop):
                work(self, *arguments)
                self.record["outcome"] = "ok"

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread


def initialise(attempt: Attempt, ctypes: Any, directory: str, loaded: list[Any]) -> None:
    for pattern in COMPANIONS if directory else ():
        import glob

        for path in glob.glob(f"{glob.escape(directory)}/{pattern}"):
            with contextlib.suppress(OSError):  # libcuda says so if it misses one
                ctypes.CDLL(path)
    try:
        loaded.append(ctypes.CDLL(os.path.join(directory, "libcuda.so.1")))
    except OSError as error:
        attempt.stop("no_library", detail=str(error))
    attempt.call(loaded[0], "cuInit", 0)


def compute(attempt: Attempt, ctypes: Any, cuda: Any) -> None:
    # ctypes passes a bare number as an int, so every wider argument has its type. The exit frees everything.
    byref, size = ctypes.byref, ctypes.c_size_t
    device, memory, result = ctypes.c_int(), ctypes.c_uint64(), (ctypes.c_uint32 * WORDS)()
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    attempt.call(cuda, "cuDeviceGetByPCIBusId", byref(device), attempt.record["address"].encode())
    attempt.call(cuda, "cuDevicePrimaryCtxRetain", byref(context), device)
    attempt.call(cuda, "cuCtxSetCurrent", context)
    attempt.call(cuda, "cuModuleLoadData", byref(module), PTX)
    attempt.call(cuda, "cuModuleGetFunction", byref(kernel), module, b"add_squares")
    attempt.call(cuda, "cuMemAlloc_v2", byref(memory), size(4 * WORDS))
    attempt.call(cuda, "cuMemsetD32_v2", memory, SEED, size(WORDS))
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    attempt.call(cuda, "cuLaunchKernel", kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
    attempt.call(cuda, "cuCtxSynchronize")
    attempt.call(cuda, "cuMemcpyDtoH_v2", result, memory, size(4 * WORDS))
    if wrong := sum(word != SEED + index * index for index, word in enumerate(result)):
        attempt.stop("wrong", detail=f"{wrong} of {WORDS} results are wrong")


def set_environment() -> None:
    for name in [name for name in os.environ if name.startswith("CUDA_") and name != "CUDA_VISIBLE_DEVICES"]:
        del os.environ[name]
    # No cache is written. A client that finds no MPS daemon runs alone; one that does can end another user's server.
    os.environ.update(CUDA_CACHE_DISABLE="1", CUDA_MPS_PIPE_DIRECTORY="/nonexistent")


def main(directory: str, *addresses: str) -> None:
    import ctypes  # here, since not every Python has it, and the doctor imports this file for its text

    set_environment()
    deadline = time.monotonic() + float(os.environ[TIMEOUT_VARIABLE])
    loaded: list[Any] = []
    attempts = [Attempt("")]
    attempts[0].start(initialise, ctypes, directory, loaded).join(deadline - time.monotonic())
    if attempts[0].record["outcome"] == "ok":
        attempts += map(Attempt, addresses)
        for thread in [each.start(compute, ctypes, loaded[0]) for each in attempts[1:]]:
            thread.join(deadline - time.monotonic())
    sys.stdout.write(f"\n{[dict(each.record) for each in attempts]!a}\n")
    sys.stdout.flush()
    os._exit(0)  # libcuda's exit handlers would wait for a call that hangs


if __name__ == "__main__":
    main(*sys.argv[1:])
