"""Addresses, credentials and certificates."""

import asyncio
import gzip
import json
import shutil
import ssl
import subprocess
import tracemalloc

import pytest

from guidecheck.live import Connection, connect

from ..report.samples import run
from .fakes import completion, guided

KEY = "sk-right/Key+123"


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/models", "/v1?team=a"])
def test_any_usual_spelling_of_the_address(serve, check, suffix):
    server = serve(prefix="/llm", fields=())
    assert check(server.url + suffix).report["vllm"] == "0.35.0"
    assert server.seen[2][0].partition("?")[0] == "/llm/v1/chat/completions"


def test_the_scheme_may_be_left_off_and_loopback_skips_the_proxy(serve, check, monkeypatch):
    server, proxy = serve(fields=()), serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert check(server.url.removeprefix("http://")).code == 1
    assert proxy.seen == []


def test_the_key_and_headers_are_sent(serve, check, monkeypatch):
    server = serve(key=KEY)
    monkeypatch.setenv("MY_KEY", KEY + "\r\n")
    assert check(server.url, "--api-key-env", "MY_KEY", "-H", "X-Team: a: b").code == 0
    assert {headers["X-Team"] for _, headers, _ in server.seen} == {"a: b"}


def test_401_says_what_to_do_and_repeats_no_secret(serve, check, monkeypatch):
    server = serve(key=KEY)
    run = check(server.url)
    assert (run.code, len(server.seen)) == (2, 1)
    assert "GUIDECHECK_API_KEY" in run.err
    monkeypatch.setenv("GUIDECHECK_API_KEY", "wrong-key-456")
    run = check(server.url, "-H", "X-Team: team-secret")
    assert "HTTP 401: bad credentials: Bearer <secret> <secret>" in run.err
    assert "wrong-key" not in run.out + run.err


@pytest.mark.parametrize("as_json", [True, False])
@pytest.mark.parametrize("answer", [(400, {"message": "x" * 380 + KEY}), completion(f"Your key is {KEY}")], ids=[1, 2])
def test_a_key_echoed_later_is_not_printed_even_in_part(serve, check, monkeypatch, answer, as_json):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    run = check(serve(intercept=lambda body: guided(body) and answer).url, as_json=as_json)
    assert "<secret>" in run.out
    assert KEY[:6] not in run.out + run.err


def test_credentials_in_the_address_are_used_and_not_printed(serve, check):
    server = serve(fields=())
    run = check(server.url.replace("//", "//me:hunter22@") + "?token=abcdefgh", as_json=False)
    assert server.seen[0][1]["Authorization"].startswith("Basic ")
    assert "hunter22" not in run.out and "abcdefgh" not in run.out


def test_a_redirect_is_not_followed(serve, check):
    other = serve()
    run = check(serve(intercept=lambda body: (307, "", {"Location": f"{other.url}/v1/chat/completions"})).url)
    assert (run.code, other.seen) == (2, [])
    assert "which is not followed" in run.err


def test_an_endless_response_is_refused(serve, check, monkeypatch):
    monkeypatch.setattr("guidecheck.live.transport.MAX_RESPONSE_BYTES", 1000)
    assert "over the limit of 1,000 bytes" in check(serve(intercept=lambda body: completion("a" * 2000)).url).err


def test_a_server_that_has_gone(serve, check):
    server = serve()
    server.stop()
    run = check(server.url)
    assert (run.code, run.report["results"]) == (2, [])
    assert "cannot connect" in run.err


def test_models(serve, check):
    unlisted = serve(pages={"/v1/models": (404, "")}, fields=())
    assert "--model" in check(unlisted.url).err
    assert check(unlisted.url, "--model", "mine").report["model"] == "mine"
    assert "'tiny'" in check(serve(intercept=lambda body: (404, "no such model")).url, "--model", "tyni").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-H", "no colon secret"], "--header number 1"),
        (["-H", "A: secret\r\nB: c"], "--header number 1"),
        (["--api-key-env", "sk-secret"], "not the key itself"),
        (["--timeout", "nan"], "--timeout"),
        (["--assume-version", "new"], "not a version"),
        (["--backend", "xgramar"], "'xgrammar'"),
        (["--field", "guide"], "'guided'"),
        (["--ca-bundle", "missing.pem"], "cannot read"),
        (["--ca-bundle", __file__], "no PEM certificate"),
    ],
)
def test_bad_options_send_nothing(serve, check, flags, message):
    server = serve()
    run = check(server.url, *flags)
    assert (run.code, server.seen) == (2, [])
    assert message in run.err and "secret" not in run.err


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://", "http://[::1", "http://me:secret@127.0.0.1:port"])
def test_bad_addresses(check, url):
    run = check(url)
    assert run.code == 2
    assert "not an http or https address" in run.err and "secret" not in run.err


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_private_authority(serve, check, tmp_path):
    key, certificate, windows = tmp_path / "key.pem", tmp_path / "ca.pem", tmp_path / "windows.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test"
    where = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *where], check=True, capture_output=True)
    windows.write_text("# Société\n" + certificate.read_text(), encoding="utf-16", newline="\r\n")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = serve(tls=context)
    assert "--ca-bundle" in check(server.url).err
    assert check(server.url, "--ca-bundle", windows, "--field", "response_format").code == 0


@pytest.mark.parametrize(("login", "secret"), [("", "0123456789"), ("me:made-up@", "bWU6bWFkZS11cA")])
def test_an_echoed_header_is_hidden_however_it_is_spelt(serve, tmp_path, capsys, monkeypatch, login, secret):
    def echo(body):
        return guided(body) and (400, json.dumps({"got": server.seen[-1][1]["Authorization"]}).replace("/", "\\/"))

    monkeypatch.setenv("GUIDECHECK_API_KEY", "made-up/0123456789")
    server, junit = serve(intercept=echo), tmp_path / "junit.xml"
    (tmp_path / "a.regex").write_text("a")
    assert run("try", tmp_path / "a.regex", "--url", server.url.replace("//", f"//{login}"), "--junit", junit) == 1
    assert secret in server.seen[-1][1]["Authorization"]
    shown = "".join(capsys.readouterr()) + junit.read_text()
    assert "<secret>" in shown and secret not in shown


def test_a_judge_quotes_no_part_of_an_echoed_key(serve, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("GUIDECHECK_API_KEY", key := "made-up-" + "0123456789" * 30)
    (tmp_path / "a.json").write_text('{"type": "integer"}')
    server = serve(intercept=lambda body: guided(body) and "integer" in str(body) and completion(json.dumps(key)))
    assert run("try", tmp_path / "a.json", "--url", server.url, "--json") == 1
    assert "0123456789" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["headers", "body"])
def test_one_deadline_bounds_an_answer_that_drips_without_end(serve, check, start):
    result = check(serve(intercept=lambda body: start).url, "--timeout", "0.3")
    assert (result.code, "no answer within 0.3 s" in result.err) == (2, True)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_size_limit_is_on_what_a_compressed_answer_holds(serve, check, layers):
    def packed(text):
        data = json.dumps(completion(text)[1]).encode()
        for _ in range(layers):
            data = gzip.compress(data)
        return 200, data, {"Content-Encoding": ", ".join(["gzip"] * layers)}

    small, large = (packed("a" * size) for size in (10, 30_000_000))
    assert check(serve(intercept=lambda body: small).url, "--field", "guided").outcomes["guided_regex"] == "ignored"
    tracemalloc.start()
    result = check(serve(intercept=lambda body: large).url)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.code, "over the limit of 4,194,304 bytes" in result.err, peak < 20_000_000) == (2, True, True)


def test_it_can_be_used_from_a_running_event_loop(serve):
    async def model():
        with connect(Connection(serve().url)) as session:
            return session.model

    assert asyncio.run(model()) == "tiny"
