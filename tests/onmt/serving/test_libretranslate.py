"""LibreTranslate's API, on a server with several models."""

import contextlib
import http.client
import json
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

import onmt
from tests.onmt.converters.conftest import MODELS
from tests.onmt.project import write
from tests.onmt.serving.test_server import Server, grpc_request

libretranslatepy = pytest.importorskip("libretranslatepy")

ENDE = {"source": "en", "target": "de", "api_key": "secret"}
CONFIG = """model_config_list {
  config { name: "letters" base_path: "letters" model_platform: "tensorflow" }
  config { name: "many" base_path: "many" }
}"""


@pytest.fixture
def server(trained):
    """`letters` reverses English letters into German capitals, and `many` is multilingual."""
    languages = "--source_language", "en", "--target_language", "de"
    trained.run("export", "--export_dir_base", "letters", *languages)
    onmt.import_model(MODELS / "nllb", "nllb")
    trained.bare("export", "--checkpoint_path", "nllb", "--export_dir_base", "many")
    flags = (
        "--model_config_file",
        write("models.config", CONFIG),
        "--token_file",
        write("token", "secret"),
    )
    flags += "--port", "0", "--rest_api_port", "0", "--allowed_origins", "https://example.org"
    words = sys.executable, "-m", "onmt.cli.serve", *flags, "--max_document_sentences", "9"
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def post(server, **fields):
    return server.request("/translate", ENDE | fields, {"Content-Type": "application/json"})


def upload(server, name, content):
    fields = [
        *((f'name="{k}"', x) for k, x in ENDE.items()),
        (f'name="file"; filename="{name}"', content),
    ]
    body = "".join(
        f"--x\r\nContent-Disposition: form-data; {head}\r\n\r\n{x}\r\n" for head, x in fields
    )
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    return server.request("/translate_file", f"{body}--x--\r\n".encode(), headers)


def test_its_own_client_and_its_json(server):
    client = libretranslatepy.LibreTranslateAPI(f"http://127.0.0.1:{server.port}", "secret")
    assert client.translate("a b\n\nc ä", "en", "de") == "B A\n\nÄ C"
    assert client.translate("Why?", "fr", "zh-Hant") != "Why?"
    assert client.detect("Das ist ein sehr altes Haus am Ende der Straße.")[0]["language"] == "de"
    languages = {x["code"]: x for x in client.languages()}
    assert languages["en"] == {
        "code": "en",
        "name": "English",
        "targets": ["ar", "de", "fr", "zh", "zh-Hant"],
    }
    client.api_key = "wrong"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        client.translate("a", "en", "de")

    assert post(server, q=["a b", "<i>c</i> d"], format="html") == (
        200,
        {"translatedText": ["B A", "D <i>C</i>"]},
    )
    assert post(server, q="a b c", glossary={"a": "G"})[1] == {"translatedText": "C B G"}
    answer = post(server, q="a b c", alternatives=2)[1]
    assert len({answer["translatedText"], *answer["alternatives"]}) == 3
    detected = post(server, q="Nous ne savons pas ce que les enfants veulent.", source="auto")[1]
    assert detected["detectedLanguage"]["language"] == "fr"
    refusals = {
        "missing q parameter": {"q": ""},
        "missing target parameter": {"target": None},
        "ja is not available as a target language from en": {"target": "ja"},
        "pdf format is not supported": {"format": "pdf"},
        "not a number": {"alternatives": "many"},
        "glossary must map": {"glossary": "token"},
        "over the limit of 9": {"q": "\n".join("a" * i for i in range(1, 11))},
    }
    for message, fields in refusals.items():
        status, answer = post(server, **{"q": "a", **fields})
        assert (status, message in answer["error"]) == (400, True), answer
    assert post(server, q="a", api_key=None)[0] == 401


def test_files_origins_and_each_model_by_its_name(server):
    url = upload(server, "../a;ä.md", "# a *b*")[1]["translatedFileUrl"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        assert response.read() == b"# *B* A"
        assert response.headers["Content-Disposition"].endswith("''a%3B%C3%A4_translated.md")
    assert server.request("/download_file/guess")[0] == 404
    assert "not supported" in upload(server, "a.pdf", "a")[1]["error"]
    assert "a.xlf:1: " in upload(server, "a.xlf", "<xliff>")[1]["error"]

    for origin, allowed in {
        "https://example.org": "https://example.org",
        "https://example.com": None,
    }.items():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as link:
            link.request("OPTIONS", "/translate", headers={"Origin": origin})
            assert link.getresponse().getheader("Access-Control-Allow-Origin") == allowed

    token = {"Authorization": "Bearer secret"}
    assert [
        server.request(f"/v1/models/{x}", None, token)[0] for x in ("many", "letters", "m")
    ] == [200, 200, 404]
    body = {"text": "Why?", "model": "many", "source_language": "en", "target_language": "de"}
    assert "eng_Latn" in json.dumps(server.request("/translate", body, token)[1])
    response = server.predict(
        grpc_request([["a"]], [1], "letters"), metadata=[("authorization", "Bearer secret")]
    )
    assert response.model_spec.name == "letters"
