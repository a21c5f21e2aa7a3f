"""The page, in Chromium and behind nginx."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.onmt.project import until, write
from tests.onmt.serving.test_libretranslate import server  # noqa: F401

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM, NGINX = (
    shutil.which("chromium"),
    shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"),
)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (CHROMIUM and NGINX), reason="needs chromium and nginx"),
]

PROXY = """daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
  uwsgi_temp_path t; scgi_temp_path t;
  server { listen 127.0.0.1:%d; location /mt/ { proxy_pass http://127.0.0.1:%d/; } }
}"""


@pytest.fixture
def proxy(server):  # noqa: F811
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    write("nginx.conf", PROXY % (port, server.port))
    with subprocess.Popen([NGINX, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            until(Path("nginx.pid").exists)
            yield process, f"http://127.0.0.1:{port}/mt/"
        finally:
            process.kill()


@pytest.fixture
def page():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page, errors = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert not errors


def test_a_day_with_the_page(server, proxy, page):  # noqa: F811
    nginx, url = proxy
    text, translation, error = map(page.locator, ("#text", "#translation", "#error"))

    def enter_token(token):
        page.fill("#token", token)
        page.press("#token", "Tab")

    page.goto(url)
    expect(error).to_contain_text("needs its token")
    enter_token("“secret”")
    expect(error).to_contain_text("curly quote")
    enter_token("secret")
    expect(error).to_be_hidden()
    expect(translation).to_have_text("")
    expect(page.locator("#more")).to_be_hidden()

    text.fill("a b\nc d\ne f")
    expect(translation).to_have_js_property("textContent", "B A\nD C\nF E")
    expect(page.locator("#alternatives tr")).to_have_count(4)
    page.click("#picture summary")
    expect(page.locator("#attention td")).to_have_count(4)
    page.click("#terms summary")
    page.fill("#glossary", "c = <i>G")
    expect(translation).to_contain_text("D <i>G")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 390

    page.reload()
    expect(text).to_have_value("a b\nc d\ne f")
    enter_token("secret")
    expect(translation).to_contain_text("F E")

    held = []
    page.route("**/translate", lambda route: held.append(route), times=1)
    text.fill("a a")
    expect(page.locator("#status")).to_have_text("Translating…")
    text.fill("b g")
    expect(translation).to_have_text("G B")
    held[0].continue_()
    page.wait_for_timeout(500)
    expect(translation).to_have_text("G B")

    page.click("#files summary")
    page.set_input_files("#file", write("doc.txt", "a b"))
    with page.expect_download() as download:
        page.click("#download")
    assert Path(download.value.path()).read_text() == "B A"

    server.process.kill()
    text.fill("سلام")
    expect(error).to_contain_text("a proxy in front of it says 502")
    expect(text).to_have_css("direction", "rtl")
    nginx.kill()
    page.click("#retry")
    expect(error).to_contain_text("cannot be reached")
