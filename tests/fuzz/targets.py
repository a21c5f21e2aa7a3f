"""Each target prepares the working directory, and yields a function that tries one input."""

import contextlib
import json
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import yaml

import onmt
from onmt.data.alignments import Alignments
from onmt.data.ark import read_matrices, read_transcripts
from onmt.data.records import RecordFile, as_record
from onmt.data.text_file import TextFile
from onmt.text.embeddings import EmbeddingFile
from onmt.text.vocabulary import Vocabulary, load_vocabulary
from runtime import protos
from runtime.graph.opdef import REGISTRY
from runtime.io import table
from runtime.io.bundle import BundleReader, write_bundle
from runtime.io.checksums import masked_crc
from runtime.io.records import framed
from tests.fuzz.mutations import damage_message, damaged_bytes, damaged_json
from tests.onmt.formats.record import FORMATS
from tests.onmt.project import write

STORED = FORMATS / "version-1"
TARGETS = {}


def target(function):
    TARGETS[function.__name__] = contextlib.contextmanager(function)


def text_target(name, text, read):
    def each(random):
        read(write("input", damaged_bytes(random, text.encode())))

    TARGETS[name] = lambda: contextlib.nullcontext(each)


text_target("ark", "a [\n 1 2\n 3 4.5 ]\nb [ ]\nc [ 5 -6e1\n]\n", lambda x: list(read_matrices(x)))
text_target("transcripts", "a one two\nb\nc three\n", read_transcripts)
text_target("vocabulary", "<blank>\n<s>\n</s>\na\nb\t-1.5\n", load_vocabulary)
text_target(
    "alignments",
    "0-0 1-2\n\n2-1\n",
    lambda x: Alignments(file := TextFile(x), *[[3] * len(file)] * 2),
)
text_target(
    "embeddings",
    "2 3\na 1 2.5 -3e-2\nb 4 5 6\n",
    lambda x: EmbeddingFile(x, True, True).table(Vocabulary([*map(str, range(3000)), "a"]), 0),
)


@target
def bundle():
    write_bundle("b", [("x", np.ones((2, 3), np.float32)), ("step", np.int64(3))])
    index = Path("b.index").read_bytes()

    def each(random):
        entries = table.decode_table(index)
        key = random.choice(list(entries))
        message = (protos.BundleEntryProto if key else protos.BundleHeaderProto).FromString(
            entries[key]
        )
        damage_message(random, message)
        data = table.encode_table(entries | {key: message.SerializeToString()})
        if random.random() < 0.4:  # Inside the first block, whose checksum is mended.
            end = next(i for i in range(len(index)) if _is_sealed(index, i))
            block = damaged_bytes(random, index[:end]).ljust(end, b"\0")[:end] + b"\0"
            data = block + masked_crc(block).to_bytes(4, "little") + index[end + 5 :]
        write("b.index", damaged_bytes(random, data) if random.random() < 0.2 else data)
        reader = BundleReader("b")
        for name in reader.shapes:
            reader.read(name)

    yield each


def _is_sealed(data, end):
    return data[end + 1 : end + 5] == masked_crc(data[: end + 1]).to_bytes(4, "little")


@target
def records():
    def each(random):
        example = protos.Example.FromString(good := as_record(np.ones((2, 3))))
        damage_message(random, example)
        payload = random.choice([example.SerializeToString(), damaged_bytes(random, good)])
        data = framed(good) + framed(payload)
        file = RecordFile(
            write("r", damaged_bytes(random, data) if random.random() < 0.2 else data)
        )
        file.words(range(len(file)))

    yield each


@target
def graphs():
    """A crafted graph may loop for ever, as any program may. So it runs under a timeout."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    paths = sorted(Path().glob("*/export/saved_model.pb"))
    originals = {path: path.read_bytes() for path in paths}

    def damage(random, graph):
        bodies = [
            x.func.attr["graph"] for y in graph.node for x in y.attr.values() if x.HasField("func")
        ]
        if bodies and random.random() < 0.4:
            body = random.choice(bodies)
            damage(random, inner := protos.GraphDef.FromString(body.s))
            body.s = inner.SerializeToString()
        else:
            place = random.randrange(len(graph.node))
            names = [x.name for x in graph.node[max(place - 30, 0) : place]]
            damage_message(random, graph.node[place], [*names * 4, *REGISTRY])

    def each(random):
        model = protos.SavedModel.FromString(originals[path := random.choice(paths)])
        if random.random() < 0.15:
            damage_message(
                random, model.meta_graphs[0], ["", "../x", "/etc/hostname", "tokens_0:0"]
            )
        else:
            damage(random, model.meta_graphs[0].graph_def)
        path.write_bytes(model.SerializeToString())
        onmt.Translator(path.parent, timeout=1).translate(
            ["the dog sees a cat ."], maximum_iterations=4
        )

    yield each


@target
def export_settings():
    shutil.copytree(STORED / "translator/export", "export")
    originals = {x: x.read_bytes() for x in sorted(Path("export/assets.extra").glob("*.yml"))}

    def each(random):
        chosen = random.choice(list(originals))
        for path, text in originals.items():
            write(path, text)
        if random.random() < 0.5:
            write(chosen, damaged_bytes(random, originals[chosen]))
        else:
            write(chosen, json.dumps(damaged_json(random, yaml.safe_load(originals[chosen]))))
        onmt.Translator("export").translate(["the dog ."], maximum_iterations=4)

    yield each


@target
def requests():
    """To a server of its own, on loopback."""
    from tests.onmt.serving.test_server import MODEL, SERVE, Server, grpc_request

    shutil.copytree(STORED / "translator/export", "base/1")
    bodies = [
        (
            "/translate",
            {"text": ["a cat"], "n_best": 1, "length_penalty": 1, "with_attention": True},
        ),
        (
            "/translate",
            {
                "text": "a",
                "sampling_topk": 2,
                "sampling_temperature": 1,
                "minimum_decoding_length": 1,
            },
        ),
        (f"{MODEL}:predict", {"inputs": {"tokens": [["a", "b"]], "length": [2]}}),
        (f"{MODEL}:predict", {"instances": [{"tokens": ["a"], "length": 1}], "signature_name": ""}),
    ]

    def each(random):
        if random.random() < 0.3:
            damage_message(
                random, request := grpc_request([["a", "b"]], [2]), ["", "m", "tokens", "é" * 9999]
            )
            data = request.SerializeToString()
            answer = server.predict(damaged_bytes(random, data) if random.random() < 0.3 else data)
            assert answer not in ("UNKNOWN", "INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED"), answer
        else:
            route, body = random.choice(bodies)
            data = json.dumps(damaged_json(random, body)).encode()
            answer = server.request(
                route, damaged_bytes(random, data) if random.random() < 0.2 else data
            )
            assert answer[0] < 500 and isinstance(answer[1], dict), (answer, data[:300])

    words = [*SERVE, "--port", "0", "--rest_api_port", "0", "--max_request_sentences", "4"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process)
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield each
        finally:
            process.kill()
