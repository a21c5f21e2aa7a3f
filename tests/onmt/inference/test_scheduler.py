"""The scheduler alone, on an engine whose sentences only count their steps."""

import contextlib
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import runtime as rt
from onmt.inference.scheduler import BULK_TOKENS, Scheduler, results_in_order
from tests.onmt.project import until

FOREVER = 10**12


@dataclass(eq=False)
class Sentence:
    steps: int = 3
    width: int = 5
    key: str = "beam"
    is_poison: bool = False
    rows: int = 4


class Engine:
    """`turns` records the sentences of each turn. Nothing runs until `gate` is set."""

    def __init__(self, threads=1, is_joinable=True, **config):
        backend = SimpleNamespace(threads=threads, name="native")
        self.session = SimpleNamespace(backend=backend, config=rt.ConfigProto(**config))
        self.is_joinable, self.turns, self.gate = is_joinable, [], threading.Event()
        self.gate.set()

    def batch_key(self, sentence):
        return sentence.key

    def open_batch(self, _):
        left = {}

        def run(arriving, cancelled, steps, wanted):
            self.gate.wait()
            assert self.is_joinable or not left
            left.update((x, x.steps) for x in arriving)
            for sentence in cancelled:
                del left[sentence]
            self.turns.append(list(left))
            if any(x.is_poison for x in left):
                raise ValueError("poison")
            steps = min(steps, *left.values()) if self.is_joinable else FOREVER
            left.update({x: count - steps for x, count in left.items()})
            return [(x, left.pop(x) is not None and x) for x in list(left) if left[x] <= 0]

        return SimpleNamespace(run=run, is_joinable=self.is_joinable)


def online(engine, batch_size=8, **options):
    return contextlib.closing(Scheduler(engine, batch_size, is_online=True, **options))


@pytest.mark.parametrize("is_joinable", [True, False])
@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order_and_batches_their_limits(threads, is_joinable):
    engine = Engine(threads, is_joinable)
    sentences = [Sentence(1 + i % 7, 1 + i * 37 % 50, "ab"[i % 9 == 0]) for i in range(2000)]
    sentences[500].width = 8000
    with results_in_order(engine, iter(sentences), 8) as results:
        assert list(results) == sentences
    assert max(map(len, engine.turns)) == 8
    assert all(len({x.key for x in turn}) == 1 for turn in engine.turns)
    assert all(turn == [sentences[500]] for turn in engine.turns if sentences[500] in turn)
    assert not [x for x in threading.enumerate() if x.name == "onmt-inference" and x.join(9)]


def test_a_batch_is_refilled_while_its_longest_sentence_goes_on():
    engine, sentences = Engine(), [Sentence(500, width=9), *(Sentence() for _ in range(100))]
    with results_in_order(engine, sentences, 8) as results:
        list(results)
    assert all(sentences[0] in turn for turn in engine.turns)


def test_a_short_sentence_joins_a_running_search_and_leaves_it():
    engine, long, short = Engine(), Sentence(FOREVER), Sentence()
    with online(engine) as scheduler:
        (running,) = scheduler.submit([long])
        until(lambda: engine.turns)
        assert scheduler.submit([short])[0].result(60) is short
        assert [long, short] in engine.turns and not running.done()


@pytest.mark.parametrize("threads", [1, 2])
def test_short_requests_pass_bulk_work_that_fills_every_batch(threads):
    engine, short = Engine(threads), Sentence()
    with online(engine) as scheduler:
        scheduler.submit([Sentence(FOREVER) for _ in range(BULK_TOKENS)])
        assert scheduler.submit([short])[0].result(60) is short
    assert all(turn == [short] for turn in engine.turns if short in turn)


@pytest.mark.parametrize(("count", "sizes"), [(10, [10]), (20, [4, 16]), (60, [20, 20, 20])])
def test_work_is_divided_among_the_cores_once_each_has_enough(count, sizes):
    engine = Engine(threads=3)
    with results_in_order(engine, [Sentence() for _ in range(count)], 32) as results:
        list(results)
    assert sorted(map(len, engine.turns)) == sizes


def test_clients_take_turns():
    engine = Engine()
    engine.gate.clear()
    first, second = ([Sentence(width=200) for _ in range(count)] for count in (100, 4))
    with online(engine, 4) as scheduler:
        futures = scheduler.submit(first) + scheduler.submit(second)
        engine.gate.set()
        until(lambda: all(x.done() for x in futures))
    started = list(dict.fromkeys(x for turn in engine.turns for x in turn))
    assert set(second) <= set(started[:12])


def test_a_cancelled_sentence_leaves_the_search_or_the_queue():
    engine, sentences = Engine(), [Sentence(FOREVER) for _ in range(4)]
    with online(engine, 2) as scheduler:
        futures = scheduler.submit(sentences)
        until(lambda: engine.turns)
        assert scheduler.count_waiting() == 2
        assert futures[2].cancel() and futures[0].cancel()
        until(lambda: engine.turns[-1] == [sentences[1], sentences[3]])
        assert scheduler.count_waiting() == 0
    assert not any(sentences[2] in turn for turn in engine.turns)


def test_only_the_sentence_at_fault_fails():
    sentences = [Sentence(is_poison=i == 2) for i in range(6)]
    with online(Engine()) as scheduler:
        errors = [future.exception(60) for future in scheduler.submit(sentences)]
    assert [str(x) for x in errors] == ["None", "None", "poison", "None", "None", "None"]


def test_a_sentence_that_never_ends_meets_the_sessions_timeout():
    with online(Engine(operation_timeout_in_ms=50)) as scheduler:
        (future,) = scheduler.submit([Sentence(FOREVER)])
        assert isinstance(future.exception(60), rt.errors.DeadlineExceededError)


def test_a_new_batch_waits_for_more_until_it_is_full():
    engine = Engine()
    with online(engine, 3, wait_seconds=1000) as scheduler:
        futures = [scheduler.submit([Sentence()])[0] for _ in range(3)]
        futures[0].result(60)
    assert len(engine.turns[0]) == 3
