"""`onmt-serve` with Transformer-base on loopback, beside `infer` on the same sentences."""

import asyncio
import contextlib
import json
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import decoding
from workbench import Workbench

CLIENTS, SENTENCES, REQUESTS = 32, 256, 10_000
LONG_TOKENS, PAUSE_SECONDS = 500, 0.5


@contextlib.contextmanager
def serving(base: Path, compute_type: str) -> Iterator[str]:
    flags = "--model_base_path", base, "--rest_api_port", "0", "--compute_type", compute_type
    with subprocess.Popen(["onmt-serve", *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(
                x[0] for line in server.stderr or () if (x := re.search(r"http://\S+", line))
            )
        finally:
            server.terminate()


async def send(address: str, lines: list[str], **options: int) -> list[float]:
    """Each client sends one sentence, and waits for its answer. Returns the latencies."""
    pending, latencies = iter(lines), []

    async def client(session: aiohttp.ClientSession) -> None:
        for line in pending:
            start = time.perf_counter()
            async with session.post(
                f"{address}/translate", json={"text": line, **options}
            ) as answer:
                json.loads(await answer.read())["translations"]
            latencies.append(time.perf_counter() - start)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return latencies


async def megabytes(address: str) -> float:
    async with aiohttp.ClientSession() as session, session.get(f"{address}/metrics") as answer:
        return (
            float(re.findall(r"\nprocess_resident_memory_bytes (\S+)", await answer.text())[0])
            / 1e6
        )


def exported(bench: Workbench) -> Path:
    base, length = bench.work / "exports", decoding.OUTPUT_LENGTH
    if not base.exists():
        params = {"minimum_decoding_length": length, "maximum_iterations": length}
        model_dir = str(decoding.random_model(bench))
        bench.onmt("export", "--export_dir_base", base, model_dir=model_dir, params=params)
    return base


def measure(bench: Workbench) -> dict[str, float]:
    source, base = decoding.first_sentences(bench, SENTENCES), exported(bench)
    lines = source.read_text("utf-8").splitlines()
    in_batches = decoding.translate(bench, source, "float32", 32, decoding.OUTPUT_LENGTH)
    start = time.perf_counter()
    with serving(base, "float32") as address:
        asyncio.run(send(address, lines[:1]))
        first, start = time.perf_counter() - start, time.perf_counter()
        latencies = asyncio.run(send(address, lines))
        speed = len(lines) * decoding.OUTPUT_LENGTH / (time.perf_counter() - start)
    return {
        "Seconds from the start to the first answer": first,
        "Served, tokens/s": speed,
        "infer, tokens/s": in_batches,
        "Served, % of infer": 100 * speed / in_batches,
        "Median latency, s": statistics.median(latencies),
        "99th percentile, s": statistics.quantiles(latencies, n=100)[98],
    }


async def beside(address: str, long_request: dict[str, object], line: str) -> list[float]:
    """The seconds of the long request, and then of each short one that is sent while it runs."""

    async def timed(request: dict[str, object]) -> float:
        start = time.perf_counter()
        async with session.post(f"{address}/translate", json=request) as answer:
            json.loads(await answer.read())["translations"]
        return time.perf_counter() - start

    async with aiohttp.ClientSession() as session:
        long, shorts = asyncio.create_task(timed(long_request)), []
        while not (await asyncio.wait([long], timeout=PAUSE_SECONDS))[0]:
            shorts.append(await timed({"text": line}))
        return [long.result(), *shorts]


def measure_latency(bench: Workbench) -> dict[str, float]:
    """A short request is one ordinary sentence, with an output of the usual length."""
    lines = decoding.first_sentences(bench, SENTENCES).read_text("utf-8").splitlines()
    lengths = dict.fromkeys(["minimum_decoding_length", "maximum_iterations"], LONG_TOKENS)
    long_requests: dict[str, dict[str, object]] = {
        "a sentence of 500 tokens": {
            "text": " ".join(" ".join(lines).split()[:LONG_TOKENS]),
            **lengths,
        },
        f"a request of {SENTENCES} sentences": {"text": lines},
    }
    with serving(exported(bench), "float32") as address:
        figures = {
            "A short request alone, s": min(
                asyncio.run(send(address, lines[:1]))[0] for _ in range(3)
            )
        }
        for name, request in long_requests.items():
            long, *shorts = asyncio.run(beside(address, request, lines[0]))
            figures |= {
                f"{name.capitalize()}, s": long,
                f"The median short one beside {name}, s": statistics.median(shorts),
                f"The slowest short one beside {name}, % of its time": 100 * max(shorts) / long,
            }
    return figures


def measure_memory(bench: Workbench) -> dict[str, float]:
    """Sources of up to 8 words and outputs of 2, in int8, so that the requests take a minute."""
    lines = (bench.data / "src-train.txt").read_text("utf-8").split("\n")[:REQUESTS]
    lines, figures = [" ".join(x.split()[: 1 + i % 8]) for i, x in enumerate(lines)], {}
    with serving(exported(bench), "int8") as address:
        for start, end in ((0, REQUESTS // 10), (REQUESTS // 10, REQUESTS)):
            asyncio.run(send(address, lines[start:end], maximum_iterations=2))
            figures[f"MB after {end:,} requests"] = asyncio.run(megabytes(address))
    return figures
