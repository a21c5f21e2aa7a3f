"""Translates the sentences of many requests together."""

import asyncio
import dataclasses
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from onmt.export.signatures import Decoding
from onmt.serving.limits import Code, Limits, Refusal
from onmt.serving.metrics import Metrics
from onmt.translator import Sentence, Translation, Translator

logger = logging.getLogger(__name__)

# While sentences keep arriving, a batch waits for at most so many of its timeouts.
MAX_WAITS = 10


class Job(NamedTuple):
    """Sentences share a batch only if they share this."""

    translator: Translator
    decoding: Decoding
    with_attention: bool

    def run(self, sources: Sequence[Sentence]) -> list[Translation]:
        options = dataclasses.asdict(self.decoding)
        return self.translator.translate(sources, with_attention=self.with_attention, **options)


class _Waiting(NamedTuple):
    job: Job
    source: Sentence
    result: asyncio.Future[Translation]


class Batcher:
    """All but the translating happens on the event loop. The oldest sentence picks each batch."""

    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._limits, self._metrics = limits, metrics
        self._queue: list[_Waiting] = []
        self._arrival = asyncio.Event()
        metrics.queued.set_function(lambda: sum(not x.result.done() for x in self._queue))

    async def translate(self, job: Job, sources: Sequence[Sentence]) -> list[Translation]:
        """If the caller is cancelled, its sentences that still wait are dropped."""
        self._drop_abandoned()
        if len(self._queue) + len(sources) > self._limits.max_queued_sentences:
            raise Refusal("The queue is full. Try again later.", Code.UNAVAILABLE)
        waiting = [_Waiting(job, x, asyncio.get_running_loop().create_future()) for x in sources]
        self._queue += waiting
        self._arrival.set()
        return await asyncio.gather(*(x.result for x in waiting))

    async def work(self) -> None:
        with ThreadPoolExecutor(1, "translating") as thread:
            while True:
                await self._arrival.wait()
                await self._let_others_arrive()
                await self._run(thread, self._take())

    async def _let_others_arrive(self) -> None:
        for _ in range(MAX_WAITS):
            if not self._arrival.is_set() or len(self._queue) >= self._limits.max_batch_size:
                return
            self._arrival.clear()
            await asyncio.sleep(self._limits.batch_timeout_micros / 1e6)

    def _drop_abandoned(self) -> None:
        self._queue = [x for x in self._queue if not x.result.done()]

    def _take(self) -> list[_Waiting]:
        self._drop_abandoned()
        batch = [x for x in self._queue if x.job == self._queue[0].job][
            : self._limits.max_batch_size
        ]
        taken = {x.result for x in batch}
        self._queue = [x for x in self._queue if x.result not in taken]
        self._arrival.set() if self._queue else self._arrival.clear()
        return batch

    async def _run(self, thread: ThreadPoolExecutor, batch: list[_Waiting]) -> None:
        if not batch:
            return
        self._metrics.batches.observe(len(batch))
        try:
            running = thread.submit(batch[0].job.run, [x.source for x in batch])
            translations = await asyncio.wrap_future(running)
        except Exception as error:
            if len(batch) > 1:  # Only the sentence that is at fault may fail.
                for each in batch:
                    await self._run(thread, [each])
            elif not batch[0].result.done():
                logger.error("A sentence failed: %s", error)
                batch[0].result.set_exception(Refusal("The translation failed.", Code.INTERNAL))
            return
        for each, translation in zip(batch, translations, strict=True):
            self._metrics.tokens.inc(len(translation.hypotheses[0].tokens))
            if not each.result.done():
                each.result.set_result(translation)
