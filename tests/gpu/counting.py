"""Counts what a backend asks of its device, whether that is real or the stand-in."""

import gc
from collections import Counter


def count_calls(device, monkeypatch):
    counts, capture = Counter(), device.capture

    def counted(kind, function):
        def call(*arguments):
            result = function(*arguments)
            counts[kind] += 1
            return result

        return call

    def counted_capture(work):
        replay, result = capture(work)
        return counted("replays", replay), result

    monkeypatch.setattr(device, "counts", counts, raising=False)
    monkeypatch.setattr(device, "write", counted("uploads", device.write))
    monkeypatch.setattr(device, "download", counted("waits", device.download))
    monkeypatch.setattr(device, "capture", counted("captures", counted_capture))


def in_use(device):
    """The bytes that live arrays hold. It drops all CUDA graphs."""
    gc.collect()
    with device.activated():
        device.memory.reclaim()
    return held(device)


def held(device):
    with device.activated():
        return device.memory.total_bytes
