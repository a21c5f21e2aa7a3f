"""A sentence's result depends on neither its batch nor the step at which it joined."""

import random
from pathlib import Path

import numpy as np
import pytest

import onmt
import runtime as rt
from onmt.checkpoints.architecture import model_from_file
from onmt.checkpoints.binding import bind
from onmt.checkpoints.directory import ModelDirectory, find_checkpoint
from onmt.checkpoints.ensembles import joined, restore
from onmt.config.merging import load_config
from onmt.config.schema import Config
from onmt.inference.engine import InferenceEngine
from onmt.inference.options import DecodingOptions
from onmt.inference.preprocessing import translation_requests
from onmt.inference.signatures import ServingGraph
from onmt.tasks import Task
from tests.onmt.compat import record_originals
from tests.onmt.models.test_parts import sentences_of
from tests.onmt.project import MODEL, TRANSFORMER, read_lines, write

# Trained by OpenNMT-tf. Together they have every decoder, and every kind of attention.
FAMILIES = [
    "dense-bridge",
    "google",
    "gru",
    "language",
    "narrow-embeddings",
    "rnmt-plus",
    "shared-all",
    "speech",
    "two-sources",
]


def open_original(name, members=1):
    record_originals.lay_out(name, Path())
    config, model = load_config("config.yml"), model_from_file(Path("model.py"))
    bind(model, config["data"], ModelDirectory("run"))
    prefixes = [find_checkpoint("run")] * members
    if members > 1:
        model = joined(model, model_from_file(Path("model.py")), prefixes[1:], config["data"])
    session = rt.Session(graph=rt.Graph())
    with session.graph.as_default():
        graph = ServingGraph(model, DecodingOptions.of(model.task, Config()), scores=False)
        restore(session, model, prefixes)
    engine = InferenceEngine.of(session, graph)
    return engine, list(map(engine.sources.read, sentences_of(config)))


def varied_requests(engine, sources, rng, **shared):
    """Each has options of its own."""
    requests, task = [], engine.settings.task
    for source in sources:
        changes = {
            "n_best": 0,
            "length_penalty": rng.choice([0, 1]),
            "maximum_iterations": rng.choice([1, 4, 15]),
            "minimum_decoding_length": rng.choice([0, 0, 9]),
            "repetition_penalty": rng.choice([1, 1, 2]),
            "no_repeat_ngram_size": rng.choice([0, 0, 2]),
            "sampling_temperature": rng.choice([1, 3]),
        }
        options = engine.settings.options.changed(task, changes | shared)
        prefix = rng.choice(["", "", "x y"]) if task is Task.TRANSLATION else None
        requests += translation_requests(
            engine, engine.sources, [source], options, prefix, True, rng.randrange(99)
        )
    return requests


def alone(engine, request):
    ((_, result),) = engine.open_batch(request).run([request], [], 999, 1)
    return result


def assert_same(found, expected):
    for a, b in zip(found.hypotheses, expected.hypotheses, strict=True):
        assert (a.tokens, a.is_cut_off) == (b.tokens, b.is_cut_off)
        assert a.score == pytest.approx(b.score, abs=1e-4)
        if b.attention is not None:
            np.testing.assert_allclose(a.attention, b.attention, atol=1e-5)


def check_random_traffic(engine, sources, **shared):
    rng = random.Random(0)
    requests = varied_requests(engine, sources * 2, rng, **shared)
    batch, waiting, running, results = engine.open_batch(requests[0]), list(requests), [], {}
    assert batch.is_joinable
    joins = 0
    while waiting or running:
        arriving = [waiting.pop() for _ in range(min(rng.randrange(not running, 3), len(waiting)))]
        cancelled = [x for x in running if rng.random() < 0.03]
        joins += bool(arriving and running)
        results |= batch.run(arriving, cancelled, rng.randint(1, 2), rng.randint(1, 3))
        running = [x for x in running + arriving if x not in results and x not in cancelled]
        assert not results.keys() & cancelled
    assert joins > 5 and len(results) > len(requests) / 2
    for request, result in results.items():
        assert_same(result, alone(engine, request))


@pytest.mark.also_on_gpu
@pytest.mark.parametrize("name", FAMILIES)
def test_sentences_join_and_leave_a_beam_search(project, name):
    check_random_traffic(*open_original(name), beam_width=3)


@pytest.mark.parametrize(("width", "top_k"), [(1, 1), (1, 0), (3, 0), (2, 4)])
def test_greedy_search_and_sampling(project, backends, width, top_k):
    check_random_traffic(*open_original("shared-all"), beam_width=width, sampling_topk=top_k)


def test_an_ensemble(project):
    check_random_traffic(*open_original("shared-all", members=2), beam_width=2)


@pytest.mark.parametrize("kind", ["average", "ssru"])
def test_decoders_without_a_cache_and_learned_positions(project, kind):
    kinds = f"decoder_self_attention_type='{kind}', position_encoder=onmt.layers.PositionEmbedder()"
    write("model.py", TRANSFORMER.replace("64,", f"64, {kinds}"))
    project.train(steps=30)
    engine = onmt.Translator("run")._engine
    check_random_traffic(
        engine, [[x.split()] for x in read_lines("src-test.txt")[:12]], beam_width=2
    )


@pytest.mark.parametrize("name", ["shared-all", "rnmt-plus", "gru"])
def test_a_search_that_never_drains_keeps_no_room_for_those_that_left(project, name):
    engine, sources = open_original(name)
    changes = {"beam_width": 2, "minimum_decoding_length": 5, "maximum_iterations": 5}
    options = engine.settings.options.changed(Task.TRANSLATION, changes)
    long = [sources[0][0] * 200]
    requests = translation_requests(
        engine, engine.sources, [long, *[sources[0]] * 200], options, None, True
    )
    batch, sizes = engine.open_batch(requests[0]), []
    for request in requests:
        batch.run([request], [], 1, 1)
        sizes.append(sum(x.size for x in batch._state.values()))
    # The cache is compacted every 50 steps or so.
    assert max(sizes[100:]) < 1.2 * max(sizes[10:100]) < sizes[3] / 2


OWN_STATE = """
class Counting(onmt.decoders.AttentionalRNNDecoder):
    def start(self, *arguments):
        return super().start(*arguments)._replace(append_only=rt.constant(0))
"""


def test_a_decoder_with_a_state_of_its_own_runs_batch_by_batch(trained):
    sources = read_lines("src-test.txt")
    options = {"beam_width": 2, "prefix": "A", "no_repeat_ngram_size": 2, "batch_size": 4}
    expected = onmt.Translator("run").translate(sources, **options)
    subclassed = MODEL.replace("onmt.decoders.AttentionalRNNDecoder", "Counting")
    write("run/model_description.py", f"{subclassed}import runtime as rt\n{OWN_STATE}")
    translator = onmt.Translator("run")
    assert "join" not in translator._engine.signatures
    for pair in zip(translator.translate(sources, **options), expected, strict=True):
        assert_same(*pair)
