"""An OpenAI server that is broken on purpose. It is installed as the server of a pretend vLLM.

It writes with the real stand-in's token picker, over a vocabulary of single bytes and a few longer tokens, and
knows one constraint: `guided_choice`. The backend's name picks its fault.
"""

import argparse
import json
import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from probes.exchange import Exchange
from probes.standin.picker import TokenPicker
from probes.standin.vocabulary import Vocabulary

STOP = 300
TEXTS = {**{byte: bytes([byte]) for byte in range(256) if byte != ord("~")}, 256: b"of", 257: b"off", 258: b"oof"}
VOCABULARY = Vocabulary(TEXTS, STOP)
state = {"wedged": False}


def mask(fault, choices, written):
    wanted = [choice.encode() for choice in choices]
    if fault == "strict":
        wanted = wanted[:1]
    if fault == "leak":
        wanted.append(b"oof")
    logits = np.full(STOP + 1, -np.inf)
    for token, text in TEXTS.items():
        if any(choice.startswith(written + text) for choice in wanted) and (fault, token) != ("short-leak", 258):
            logits[token] = 0
    if fault == "short-leak":  # only single bytes reach the leak: the long token "of" leads into a valid string
        logits[[token for token, text in TEXTS.items() if len(text) == 1 and b"of!".startswith(written + text)]] = 0
        logits[ord("!")] = -np.inf if state.get("long") else logits[ord("!")]
        wanted.append(b"of!")
    if fault == "stray" and written == b"of":
        logits[STOP] = 0
    if written in wanted and fault != "no-stop":
        logits[STOP] = 0
    if written in wanted and fault == "no-stop":
        logits[ord(" ")] = 0
    return logits


def write(fault, prompt, body):
    picker, output = TokenPicker(VOCABULARY, Exchange(), list(prompt.encode()), ""), []
    picker.note("engine", "V0")
    choices = None if fault == "ignore" else body.get("guided_choice")
    while len(output) < body["max_tokens"] and STOP not in output:
        state["long"] = 256 in output
        logits = mask(fault, choices, VOCABULARY.decode(output)) if choices else np.zeros(STOP + 1)
        output.append(picker.choose(output, logits))
    reason = "stop" if STOP in output else "length"
    return {"text": VOCABULARY.decode(output).decode(errors="replace"), "finish_reason": reason}


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.reply(200, "")

    def do_POST(self):
        body, fault = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            ARGUMENTS.guided_decoding_backend,
        )
        if "boom" in (body.get("guided_choice") or ()) and self.misbehave(fault):
            return
        while state.get("deaf"):
            time.sleep(600)
        if state["wedged"] or fault == "healthy-but-500":
            self.reply(500, "Internal Server Error")
            return
        prompts = body.get("prompt") or body["messages"][0]["content"]
        choices = [write(fault, prompt, body) for prompt in ([prompts] if isinstance(prompts, str) else prompts)]
        self.reply(200, json.dumps({"choices": [{"index": n, **choice} for n, choice in enumerate(choices)]}))

    def misbehave(self, fault):
        if fault in ("lost-request", "dead-thread"):
            print('Traceback (most recent call last):\n  File "core.py", line 1, in read\nKeyError: 1', flush=True)
            state["deaf"] = fault == "dead-thread"
        if fault in ("hang", "lost-request", "dead-thread"):
            time.sleep(600)
        for _ in range(6000 if fault == "drip" else 0):
            self.wfile.write(b"x")
            time.sleep(0.1)
        if fault == "exit-zero":
            os._exit(0)
        if fault == "segfault":
            signal.raise_signal(signal.SIGSEGV)
        if fault == "stand-in-fault":
            Exchange().blame_stand_in("KeyError: 'ours'")
            os._exit(1)
        if fault == "full-disk":
            print("OSError: [Errno 28] No space left on device", flush=True)
        if fault == "give-up-in-log":
            print('  File "utils.py", line 1, in f\nValueError: Regex compilation timed out after 5s', flush=True)
        if fault == "needs-compiler" and os.environ.get("TORCHDYNAMO_DISABLE") != "1":
            os._exit(1)
        state["wedged"] = fault == "wedge"
        replies = {
            "refuse": (400, '{"error": {"message": "not for us"}}'),
            "give-up": (400, '{"message": "Regex compilation timed out after 5s"}'),
            "five-hundred": (500, "oops"),
            "give-up-in-log": (500, "oops"),
            "needs-compiler": (400, '{"message": "ran uncompiled"}'),
            "full-disk": (500, "oops"),
            "garbage": (200, "\x00<html>"),
            "stream-error": (200, 'data: {"error": {"message": "late", "code": 500}}\n\ndata: [DONE]\n\n'),
        }
        if fault in replies:
            self.reply(*replies[fault])
        return fault in replies

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="api_server.py")
    for flag in ("--model", "--served-model-name", "--host", "--port", "--device", "--guided-decoding-backend"):
        parser.add_argument(flag)
    ARGUMENTS = parser.parse_args()
    if ARGUMENTS.guided_decoding_backend == "no-start":
        import a_missing_dependency  # noqa: F401
    if ARGUMENTS.guided_decoding_backend == "needs-gpu":
        raise ImportError("libcuda.so.1: cannot open shared object file")
    sys.stdout.flush()
    ThreadingHTTPServer((ARGUMENTS.host, int(ARGUMENTS.port)), Handler).serve_forever()
