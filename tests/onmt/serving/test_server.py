"""`onmt-serve` in a process of its own, on loopback."""

import asyncio
import contextlib
import http.client
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import onmt
import runtime as rt
from onmt.inference.loading import load_engine
from onmt.serving.limits import Limits, Refusal
from onmt.serving.service import Service
from runtime import protos
from runtime.io.attributes import decode_tensor, encode_as_list, encode_tensor
from tests.conftest import ROOT, needs_posix
from tests.onmt.export.test_exports import export, predict
from tests.onmt.models.test_parts import CONFIG, lay_out, sentences_of
from tests.onmt.project import read_lines, until, write

grpc = pytest.importorskip("grpc")
pytest.importorskip("aiohttp")

MODEL = "/v1/models/m"
SERVE = sys.executable, "-m", "onmt.cli.serve", "--model_name", "m", "--model_base_path", "base"
SLOW = {"text": ["a b"] * 8, "minimum_decoding_length": 500, "maximum_iterations": 500}


class Server:
    def __init__(self, process):
        self.process = process
        lines = (re.search(r"Serving \w+ at .*127.0.0.1:(\d+)", x) for x in process.stderr)
        ports = (int(match[1]) for match in lines if match)
        self.grpc_port, self.port = next(ports), next(ports)

    def request(self, path, body=None, headers=None):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        ) as link:
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            link.request("GET" if body is None else "POST", path, data, headers or {})
            response = link.getresponse()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()

    def texts(self, text):
        return [x["text"] for x in self.request("/translate", {"text": text})[1]["translations"]]

    def call(self, method, request, response_type, **options):
        data = request if isinstance(request, bytes) else request.SerializeToString()
        with grpc.insecure_channel(
            f"127.0.0.1:{self.grpc_port}", [("grpc.enable_http_proxy", 0)]
        ) as channel:
            try:
                answer = channel.unary_unary(f"/tensorflow.serving.{method}")(
                    data, timeout=60, **options
                )
            except grpc.RpcError as error:
                return error.code().name
        return response_type.FromString(answer)

    def predict(self, request, **options):
        return self.call("PredictionService/Predict", request, protos.PredictResponse, **options)

    def metric(self, name):
        return float(re.search(rf"^{name} (\S+)", self.request("/metrics")[1], re.MULTILINE)[1])


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def start(*flags):
            words = [*SERVE, "--port", "0", "--rest_api_port", "0", *map(str, flags)]
            process = stack.enter_context(
                subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return Server(process)

        yield start


@pytest.fixture
def serve(trained, start):
    Path("base").mkdir()
    export(trained).rename("base/7")
    return start


def grpc_request(tokens, length, name="m", **fields):
    inputs = {
        "tokens": encode_as_list(np.array([[x.encode() for x in row] for row in tokens], object)),
        "length": encode_tensor(np.int32(length)),
    }
    return protos.PredictRequest(inputs=inputs, **{"model_spec": {"name": name}, **fields})


def test_both_protocols_answer_as_the_export_and_as_infer(serve, trained):
    server, sources = serve(), read_lines("src-test.txt")
    assert server.texts(sources) == trained.infer().lines
    tokens, length = [["a", "", ""], ["b", "ä", ""], ["", "", ""]], [1, 2, 0]
    expected = predict("base/7", tokens, length)
    status, columns = server.request(
        f"{MODEL}:predict", {"inputs": {"tokens": tokens, "length": length}}
    )
    response = server.predict(grpc_request(tokens, length))
    assert (status, response.model_spec.version.value) == (200, 7)
    assert columns["outputs"]["tokens"] == [
        [["A", "</s>", "</s>"]],
        [["Ä", "B", "</s>"]],
        [["</s>"] * 3],
    ]
    assert decode_tensor(response.outputs["tokens"]).tolist() == expected.pop("tokens").tolist()
    for key, array in expected.items():
        np.testing.assert_allclose(columns["outputs"][key], array, atol=1e-5)
        np.testing.assert_allclose(
            decode_tensor(response.outputs[key]), array, atol=1e-5, strict=True
        )
    alone = {
        "instances": [{"tokens": [{"b64": "YQ=="}], "length": 1}],
        "signature_name": "serving_default",
    }
    (row,) = server.request(f"{MODEL}/versions/7:predict", alone)[1]["predictions"]
    assert (row["tokens"], row["length"]) == ([["A", "</s>"]], [2])
    assert row["log_probs"] == pytest.approx(expected["log_probs"][0], abs=1e-5)
    assert list(server.predict(grpc_request(tokens, length, output_filter=["length"])).outputs) == [
        "length"
    ]
    for client, address in {
        "rest": f"http://127.0.0.1:{server.port}",
        "grpc": f"127.0.0.1:{server.grpc_port}",
    }.items():
        words = [
            sys.executable,
            ROOT / f"examples/serving/{client}_client.py",
            address,
            "m",
            "a",
            "b c",
        ]
        assert subprocess.check_output(words, text=True) == "A\nC B\n"


def test_status_metadata_health_and_the_page(serve):
    server, spec = serve(), {"name": "m"}
    ok = {"error_code": "OK", "error_message": ""}
    assert server.request(MODEL) == (
        200,
        {"model_version_status": [{"version": "7", "state": "AVAILABLE", "status": ok}]},
    )
    signature = server.request(f"{MODEL}/metadata")[1]["metadata"]["signature_def"]["signature_def"]
    assert signature["serving_default"]["inputs"]["length"] == {
        "dtype": "DT_INT32",
        "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
        "name": "Placeholder_1:0",
    }
    request = protos.GetModelStatusRequest(model_spec=spec)
    (status,) = server.call(
        "ModelService/GetModelStatus", request, protos.GetModelStatusResponse
    ).model_version_status
    assert (status.version, status.state) == (7, 30)
    request = protos.GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
    packed = server.call(
        "PredictionService/GetModelMetadata", request, protos.GetModelMetadataResponse
    ).metadata
    assert list(protos.SignatureDefMap.FromString(packed["signature_def"].value).signature_def) == [
        "serving_default"
    ]
    assert server.request("/health") == (200, {"status": "ok"})
    assert "<textarea" in server.request("/")[1]
    assert server.metric("onmt_model_version") == 7


def inputs(tokens, length):
    return {"inputs": {"tokens": tokens, "length": length}}


def test_bad_requests_are_refused_and_harm_no_other(serve):
    server = serve(
        "--max_body_bytes", 200_000, "--max_sentence_tokens", 30, "--max_request_sentences", 4
    )
    good, route = inputs([["a"]], [1]), f"{MODEL}:predict"
    refused = [
        ("/v1/models/x:predict", good, 404, "Servable not found for request: Latest(x)"),
        (f"{MODEL}/versions/8:predict", good, 404, "Specific(m, 8)"),
        ("/v1/models/x", None, 404, "Could not find any versions"),
        (f"{MODEL}:classify", good, 400, "Malformed request: POST"),
        ("/translat", None, 404, "There is no route /translat."),
        ("/translate", None, 405, "takes POST, not GET"),
        ("/translate", {"text": ["a", "a " * 31]}, 400, "At index 1: A sentence is over"),
        (route, inputs([["a"] * 31] * 2, [1, 31]), 400, "At index 1: A sentence is over"),
        (route, inputs([[{"b64": "a b"}]], [1]), 400, "base64"),
        (route, b'{"inputs": ', 400, "JSON Parse error"),
        (route, b"\xff\xfe\xfd", 400, "JSON Parse error"),
        (route, b"[" * 100_000, 400, "JSON Parse error"),
        (route, b" " * 200_001, 413, "over the limit"),
        (route, [], 400, "JSON object"),
        (route, {**good, "instances": []}, 400, "either"),
        (route, {**good, "signature_name": "x"}, 400, "signature"),
        (route, {"instances": [{"tokens": ["a"]}]}, 400, "must be named"),
        (route, inputs([["a"]], [2]), 400, "from 0 to 1"),
        (route, inputs([["a"]], [1, 1]), 400, "a row for each sentence"),
        (route, inputs([["a"]], [1.5]), 400, "whole number"),
        (route, inputs([["a"], ["a", "b"]], [1, 2]), 400, "Pad them"),
        (route, inputs([[1]], [1]), 400, "must be a string"),
        (route, inputs([[{"b64": "/w=="}]], [1]), 400, "not UTF-8"),
        (route, inputs([["a"] * 31], [31]), 400, "30 tokens"),
        ("/translate", {"text": ["a"] * 5}, 400, "limit of 4"),
        ("/translate", {"text": "a " * 31}, 400, "30 tokens"),
        ("/translate", {"text": "\ud800"}, 400, "surrogate"),
        ("/translate", {"text": 1}, 400, "must be a sentence"),
        ("/translate", {"text": "a", "beam_width": 17}, 400, "limit of 16"),
        ("/translate", {"text": "a", "self": 1}, 400, "not an option"),
        ("/translate", {"text": "a", "length_penalty": 10**400}, 400, "must be a number"),
    ]
    with ThreadPoolExecutor(4) as threads:
        others = [threads.submit(server.texts, "a b") for _ in range(100)]
        for path, body, status, message in refused:
            answer = server.request(path, body)
            assert (answer[0], message in answer[1]["error"]) == (status, True), answer
        huge = grpc_request([["a"]], [1])
        huge.inputs["tokens"].tensor_shape.dim[1].size = 2**40
        for request, code in [
            (grpc_request([["a"]], [1], "x"), "NOT_FOUND"),
            (grpc_request([["a"]], [2]), "INVALID_ARGUMENT"),
            (grpc_request([["a"]], [1], output_filter=["x"]), "INVALID_ARGUMENT"),
            (
                grpc_request([["a"]], [1], model_spec={"name": "m", "signature_name": "x"}),
                "FAILED_PRECONDITION",
            ),
            (huge, "INVALID_ARGUMENT"),
            (b"\xff\xff", "INVALID_ARGUMENT"),
            (grpc_request([["a" * 300_000]], [1]), "RESOURCE_EXHAUSTED"),
        ]:
            assert server.predict(request) == code
        assert [x.result() for x in others] == [["B A"]] * 100
    assert server.request(route, inputs([], []))[0] == 200


def test_base64_may_lack_its_padding_and_use_either_alphabet(serve):
    server, forms = serve(), ["ä¿", {"b64": "w6TCvw=="}, {"b64": "w6TCvw"}, {"b64": "w6TCv_Cfj78"}]
    answers = [server.request(f"{MODEL}:predict", inputs([["a", x]], [2])) for x in forms]
    assert answers[0][0] == 200 and answers == [answers[0]] * 4


def test_silent_connections_are_closed_and_clients_that_leave_are_no_error(serve):
    server = serve("--max_idle_seconds", 1)
    head = b"POST /translate HTTP/1.1\r\nHost: x\r\n"
    for sent in (head + b'Content-Length: 99\r\n\r\n{"text"', head + b"no header\r\n\r\n"):
        with socket.create_connection(("127.0.0.1", server.port)) as link:
            link.sendall(sent)
            assert server.texts("a b") == ["B A"]
    for port, sent in ((server.port, b""), (server.port, head), (server.grpc_port, b"")):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as link:
            link.sendall(sent)
            while link.recv(1024):  # It times out if the server never closes.
                pass
    server.process.terminate()
    assert not re.search("ERROR|Traceback", server.process.stderr.read())


def test_requests_share_batches_and_a_full_queue_refuses_until_its_senders_leave(serve):
    server = serve("--batch_timeout_micros", 300_000, "--max_queued_sentences", 8)
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(server.texts, "abcdef")) == [[x] for x in "ABCDEF"]
    assert server.metric("onmt_batch_sentences_count") < 6
    server = serve("--batch_timeout_micros", 50_000_000, "--max_queued_sentences", 8)
    body = json.dumps(SLOW).encode()
    head = f"POST /translate HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    with socket.create_connection(("127.0.0.1", server.port)) as stalled:
        stalled.sendall(head + body[:5])
        with socket.create_connection(("127.0.0.1", server.port)) as leaving:
            leaving.sendall(head + body)
            until(lambda: server.metric("onmt_queued_sentences") == 8)
            assert server.request("/translate", {"text": "a"})[0] == 503
        until(lambda: server.metric("onmt_queued_sentences") == 0)


def test_a_new_version_drops_no_request_and_a_broken_one_is_refused(serve):
    server, answers = serve(), []
    shutil.copytree("base/7", "broken")
    write("broken/saved_model.pb", Path("base/7/saved_model.pb").read_bytes()[:999])
    Path("broken").rename("base/9")
    until(lambda: len(server.request(MODEL)[1]["model_version_status"]) == 2)
    refused, served = server.request(MODEL)[1]["model_version_status"]
    assert (refused["state"], served["state"]) == ("END", "AVAILABLE")
    assert "is damaged" in refused["status"]["error_message"]

    def reaches_the_new_one():
        answers.append(server.request("/translate", {"text": "a b"})[1])
        return answers[-1]["version"] == "9"

    shutil.copy("base/7/saved_model.pb", "base/9")
    until(reaches_the_new_one)
    assert {x["translations"][0]["text"] for x in answers} == {"B A"}
    shutil.rmtree("base/9")
    until(lambda: server.metric("onmt_model_version") == 7)


def test_a_token_guards_both_protocols(serve):
    server = serve("--token_file", write("token", "s3cret\r\n"))
    for header, status in {"": 401, "Bearer wrong": 401, "Bearer s3cret": 200}.items():
        for path in (MODEL, "/metrics"):
            assert server.request(path, None, {"Authorization": header})[0] == status
        answer = server.predict(grpc_request([["a"]], [1]), metadata=[("authorization", header)])
        assert (answer == "UNAUTHENTICATED") == (status == 401)
    assert server.request("/health")[0] == 200


@needs_posix
def test_sigterm_answers_what_is_under_way(serve):
    server = serve("--batch_timeout_micros", 500_000)
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(server.texts, "a b")
        until(lambda: answer.done() or server.metric("onmt_queued_sentences"))
        server.process.send_signal(signal.SIGTERM)
        assert answer.result() == ["B A"]
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.process.stderr.read()


def test_a_server_that_cannot_start_says_why(serve):
    def error(*flags):
        done = subprocess.run(
            [*SERVE, *map(str, flags)], capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 1
        return done.stderr.splitlines()[-1]

    server = serve()
    assert "Cannot listen" in error("--rest_api_port", server.port)
    assert "Cannot listen" in error("--port", server.grpc_port)
    assert "the folder above an export" in error("--port", 0, "--model_base_path", "base/7")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("tagger-crf", "tags"),
        ("classifier", "classes"),
        ("language", "tokens"),
        ("speech", "tokens"),
        ("two-sources", "tokens"),
    ],
)
def test_every_kind_of_model_is_served(project, start, name, output):
    sentences = sentences_of(lay_out(name))[:3]
    project.bare("train", "--model", "model.py", *CONFIG)
    project.bare("export", "--export_dir_base", "base", *CONFIG)
    server, translator = start(), onmt.Translator("base")
    expected = [x.text for x in translator.translate(sentences)]
    assert server.texts([np.asarray(x).tolist() for x in sentences]) == expected

    feeds = translator.sources.feeds(list(map(translator.sources.read, sentences)))
    arrays = {k: np.int32(x) if isinstance(x, list) else x for k, x in feeds.items()}
    body = {"inputs": {key: x.tolist() for key, x in arrays.items()}}
    outputs = server.request(f"{MODEL}:predict", body)[1]["outputs"]
    rows = outputs if output == "classes" else outputs[output]
    words = [[x for x in np.ravel(row) if x not in ("", "</s>")] for row in rows]
    assert list(map(" ".join, words)) == expected

    as_bytes = np.frompyfunc(str.encode, 1, 1)
    inputs = {k: encode_as_list(as_bytes(x) if x.dtype == object else x) for k, x in arrays.items()}
    answer = server.predict(protos.PredictRequest(model_spec={"name": "m"}, inputs=inputs))
    assert decode_tensor(answer.outputs[output]).tolist() == as_bytes(rows).tolist()


OPTIONS = [
    {"beam_width": 3, "n_best": 2, "length_penalty": 0.8, "maximum_iterations": 4},
    {"minimum_decoding_length": 7, "repetition_penalty": 1.7, "no_repeat_ngram_size": 2},
    {"beam_width": 2, "n_best": 2, "sampling_topk": 0, "sampling_temperature": 5},
    {"sampling_topk": 3, "sampling_temperature": 9, "decoding_noise": [{"permutation": 2}]},
    {"beam_width": 2, "replace_unknown_target": True},
]


def test_the_command_the_translator_and_the_server_agree_for_any_options(serve, trained):
    server, sources = serve(), [*read_lines("src-test.txt"), "", "a ? b"]
    prefixes = [["", "A", "? B"][i % 3] for i in range(len(sources))]
    write("prefixes.txt", "".join(f"{x}\n" for x in prefixes))
    translators, every = [onmt.Translator(path) for path in ("run", "base")], set()

    def served(options):
        body = {"text": sources, "prefix": prefixes, "seed": 5, **options}
        answers = server.request("/translate", body)[1]["translations"]
        return [x for answer in answers for x in answer["hypotheses"]]

    with ThreadPoolExecutor(len(OPTIONS)) as threads:  # So that they share the server's searches.
        answers = list(threads.map(served, OPTIONS))
    for options, answer in zip(OPTIONS, answers, strict=True):
        flags = [f"--{k}" if x is True else f"--{k}={x}" for k, x in options.items()]
        printed = trained.infer(
            "".join(f"{x}\n" for x in sources),
            *(x for x in flags if "noise" not in x),
            *("--prefix_file", "prefixes.txt", "--seed", 5),
            params={"decoding_noise": options.get("decoding_noise")},
            infer={"with_scores": True},
        ).lines
        assert [f"{x['score']:f} ||| {x['text']}" for x in answer] == printed
        for size, translator in enumerate(translators, 3):
            found = translator.translate(
                sources, prefix=prefixes, seed=5, batch_size=size, **options
            )
            hypotheses = [x for each in found for x in each.hypotheses]
            assert [f"{x.score:f} ||| {x.text}" for x in hypotheses] == printed
            assert [x.is_cut_off for x in hypotheses] == [x["is_cut_off"] for x in answer]
        every.add(tuple(printed))
    assert len(every) == len(OPTIONS)
    assert {x["is_cut_off"] for x in answers[0]} == {True, False}


@needs_posix
def test_a_short_request_is_answered_while_long_ones_go_on(serve):
    server = serve(
        "--max_sentence_tokens", 10**8, "--max_batch_size", 100, "--intra_op_parallelism_threads", 1
    )
    endless = {"minimum_decoding_length": 10**8, "maximum_iterations": 10**8}
    with contextlib.ExitStack() as stack:
        for text in ("a b", ["a b c"] * 100):
            body = json.dumps({"text": text, **endless}).encode()
            head = f"POST /translate HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
            link = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            link.sendall(head.encode() + body)
        until(lambda: server.metric("onmt_batch_sentences_sum") == 101)
        assert server.metric("onmt_batch_sentences_count") == 2  # The flag reaches the model.
        assert server.texts("a b c") == ["C B A"]
    server.process.send_signal(signal.SIGTERM)  # It could not stop, if those had not been dropped.
    assert server.process.wait(60) == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prefix": ["A", "B"]}, "a list of 1: one for each sentence"),
        ({"prefix": [7]}, "must be text"),
        ({"prefix": "A " * 600}, "over the limit of 512 tokens"),
        ({"seed": "x"}, "seed must be a whole number"),
        ({"repetition_penalty": 0.5}, "at least 1"),
        ({"decoding_noise": [{"shuffle": 1}]}, "It takes `dropout: P`"),
        ({"decoding_noise": [{"dropout": 0}] * 17}, "over the limit of 16"),
        ({"decoding_noise": [{"dropout": 0}], "with_attention": True}, "excludes with_attention"),
    ],
)
def test_wrong_prefixes_seeds_and_noise_are_refused(trained, fields, message):
    Path("base").mkdir()
    export(trained).rename("base/7")
    config = rt.ConfigProto()
    service = Service(
        "m", Path("base"), lambda x: load_engine([x], config, None, None), Limits(), None
    )
    with_attention = fields.pop("with_attention", False)
    with pytest.raises(Refusal, match=message):
        asyncio.run(service.translate(service.versions.current, ["a"], fields, with_attention))


def test_a_shortlist(serve):
    server = serve("--shortlist", write("lex", "A a 1\nA b 1\n"), 0, 1)
    assert "B" not in server.texts(["a b"])[0]
