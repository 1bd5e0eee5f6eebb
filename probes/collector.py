"""Examines the interpreter that runs it, and prints what it finds as one line of JSON for `guidecheck doctor`.

It needs only Python 3.8 and can be piped:

    guidecheck doctor --collector | kubectl exec -i POD -- python3 - | guidecheck doctor --from -

It installs nothing, uses no network, starts no kernel on a GPU, and writes only to a temporary folder.
"""

from __future__ import annotations

import getpass
import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any

FORMAT = 1
SECONDS = 600
MAX_LOG = 12_000
_IMPORTED = "guidecheck: imported"
_CANNOT_DRIVE = 77
_SETTINGS = re.compile(
    r"VLLM_USE_|VLLM_TARGET_DEVICE|VLLM_ATTENTION_BACKEND|(?:NUMBA|OUTLINES)_CACHE_DIR|HSA_OVERRIDE_GFX"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|KEY|CREDENTIAL", re.IGNORECASE)
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "lustre", "cifs", "smb3", "gpfs", "ceph", "beegfs", "wekafs")

# Each check is a program for a process of its own. A library whose interface it does not know is not blamed for that.
_PROGRAM = f"""
import importlib, sys
library = importlib.import_module(sys.argv[1])
print({_IMPORTED!r}, flush=True)
WORDS, PATTERN = ["a", "b", "ab", "c", "</s>"], "(a|b)b?"
def expect(allowed):
    if sorted(allowed) != [0, 1, 2]:
        raise AssertionError(f"{{sys.argv[1]}} made a wrong mask: {{PATTERN}} over {{WORDS}} allows {{allowed}}")
try:
    exec(sys.argv[2])
except (AttributeError, ImportError, TypeError) as error:
    if error.__traceback__.tb_next.tb_next is not None and not isinstance(error, ModuleNotFoundError):
        raise
    print(f"this check does not know the interface of this version: {{error}}")
    sys.exit({_CANNOT_DRIVE})
"""
_TORCH = """
for index in range(library.cuda.device_count()):
    gpu = library.cuda.get_device_properties(index)
    arch = gpu.gcnArchName.split(":")[0] if library.version.hip else f"sm{gpu.major}{gpu.minor}"
    print("gpu:", arch, gpu.name)
"""
_NUMBA = "assert library.njit(lambda count: sum([step * step for step in range(count)]))(4) == 14"
_XGRAMMAR = """
compiler = library.GrammarCompiler(library.TokenizerInfo(WORDS, stop_token_ids=[4]))
mask = library.allocate_token_bitmask(1, len(WORDS))
library.GrammarMatcher(compiler.compile_grammar('root ::= ("a" | "b") "b"?')).fill_next_token_bitmask(mask)
expect([token for token in range(5) if int(mask[0][0]) >> token & 1])
"""
_LLGUIDANCE = """
class Tokenizer:
    tokens = [word.encode() for word in WORDS] + [bytes([byte]) for byte in range(255) if byte not in b"abc"]
    eos_token_id, bos_token_id, special_token_ids = 4, None, [4]
    def __call__(self, text):
        return [self.tokens.index(bytes([byte])) for byte in (text.encode() if isinstance(text, str) else text)]
tokenizer = library.LLTokenizer(library.TokenizerWrapper(Tokenizer()))
mask = library.LLMatcher(tokenizer, library.grammar_from("regex", PATTERN)).compute_bitmask()
expect([token for token in range(len(Tokenizer.tokens)) if mask[token // 8] >> token % 8 & 1])
"""
_OUTLINES_CORE = """
vocabulary = library.Vocabulary(4, {word: [token] for token, word in enumerate(WORDS[:4])})
expect(library.Guide(library.Index(PATTERN, vocabulary)).get_tokens())
"""
_OUTLINES = """
class Tokenizer:
    vocabulary = {word: token for token, word in enumerate(WORDS)}
    eos_token, eos_token_id, special_tokens = "</s>", 4, {"</s>"}
    def convert_token_to_string(self, token):
        return token
try:
    from outlines.fsm.guide import RegexGuide
except ModuleNotFoundError:
    from outlines.fsm.fsm import RegexFSM
    expect(RegexFSM(PATTERN, Tokenizer()).allowed_token_ids(0))
else:
    guide = getattr(RegexGuide, "from_regex", RegexGuide)(PATTERN, Tokenizer())
    expect([int(token) for token in guide.get_next_instruction(getattr(guide, "initial_state", 0)).tokens])
"""
_FORMAT_ENFORCER = """
import inspect
from lmformatenforcer import RegexParser, TokenEnforcer, TokenEnforcerTokenizerData as Data
more = (False, 5) if "use_bitmask" in inspect.signature(Data).parameters else ()
words = [(token, word, False) for token, word in enumerate(WORDS[:4])]
data = Data(words, lambda tokens: "".join(WORDS[token] for token in tokens), 4, *more)
allowed = TokenEnforcer(data, RegexParser(PATTERN)).get_allowed_tokens([3])
expect(getattr(allowed, "allowed_tokens", allowed))
"""
LIBRARIES = (
    # distribution, module, what is tried after the import, and how
    ("torch", "torch", "devices", _TORCH),
    ("numba", "numba", "jit", _NUMBA),
    ("lark", "lark", "", ""),
    ("xgrammar", "xgrammar", "mask", _XGRAMMAR),
    ("llguidance", "llguidance", "mask", _LLGUIDANCE),
    ("outlines-core", "outlines_core", "mask", _OUTLINES_CORE),
    ("outlines", "outlines", "mask", _OUTLINES),
    ("lm-format-enforcer", "lmformatenforcer", "mask", _FORMAT_ENFORCER),
    ("lm-format-enforcer", "lmformatenforcer.integrations.transformers", "", ""),
    ("vllm", "vllm", "", ""),
)
_VLLM_MODULES = (
    "model_executor/guided_decoding.py",
    "model_executor/guided_decoding/*_decoding.py",
    "v1/structured_output/backend_[!t]*.py",
)


def packages() -> dict[str, str]:
    """The version of each distribution. Of two with one name, the one that comes first on the path."""
    found: dict[str, str] = {}
    for item in metadata.distributions():
        with suppress(OSError, ValueError, KeyError, TypeError):  # metadata that an interrupted install left
            found.setdefault(re.sub(r"[-_.]+", "-", item.metadata["Name"]).lower(), str(item.metadata["Version"]))
    return dict(sorted(found.items()))


def _folder_of(module: str) -> Path | None:
    spec = util.find_spec(module)
    return Path(spec.origin).parent if spec and spec.origin else None


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def devices() -> tuple[list[dict[str, str]], str | None]:
    """The GPUs and NVIDIA's driver, from the vendors' tools, which work where torch does not."""
    listed = _output("nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader")
    rows = re.findall(r"(?m)^(.+), (\d+)\.(\d), ([\d.]+)\s*$", listed)
    found = [{"name": name, "arch": f"sm{major}{minor}"} for name, major, minor, _ in rows]
    found += [{"name": name, "arch": name} for name in re.findall(r"Name:\s+(gfx\w+)\s", _output("rocminfo"))]
    return found, rows[0][3] if rows else None


def _can_write(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


def _file_system(folder: Path) -> str:
    with suppress(OSError):
        mounts = [line.split() for line in Path("/proc/mounts").read_text(errors="replace").splitlines()]
        above = {str(path) for path in (folder, *folder.resolve().parents)}
        return max(((len(place), kind) for _, place, kind, *_ in mounts if place in above), default=(0, ""))[1]
    return ""


def _outlines_cache(folder: Path) -> str:
    if not _can_write(folder):
        return "cannot be written"
    with suppress(OSError), (folder / "cache.db").open("rb") as file:
        if file.read(15) not in (b"SQLite format 3", b""):
            return "is damaged"
    return "is on a network file system" if _file_system(folder) in _NETWORK_FILE_SYSTEMS else ""


def caches(installed: dict[str, str]) -> list[dict[str, str]]:
    """The cache folders that the installed stack would use, and what is wrong with each."""
    home, outlines = Path(os.path.expanduser("~")), _folder_of("outlines")
    user = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    found = []
    if outlines:
        folder = Path(os.environ.get("OUTLINES_CACHE_DIR") or home / ".cache/outlines")
        found.append({"name": "outlines", "path": str(folder), "problem": _outlines_cache(folder)})
    if outlines and installed.get("outlines", "").startswith("0.0."):  # later ones do not use numba
        places = [
            *map(Path, filter(None, [os.environ.get("NUMBA_CACHE_DIR")])),
            outlines / "fsm/__pycache__",
            user / "numba",
        ]
        usable = next(filter(_can_write, places), None)
        found.append(
            {"name": "numba", "path": str(usable or places[-1]), "problem": "" if usable else "cannot be written"}
        )
    if "triton" in installed:
        folder = Path(os.environ.get("TRITON_CACHE_DIR") or home / ".triton/cache")
        found.append(
            {"name": "triton", "path": str(folder), "problem": "" if _can_write(folder) else "cannot be written"}
        )
    return found


def _environment(scratch: str | None) -> dict[str, str]:
    env = {**os.environ, "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "PYTHONFAULTHANDLER": "1", "NO_COLOR": "1"}
    torch = _folder_of("torch")
    if scratch and torch and not (torch / "__pycache__").exists():
        env["PYTHONPYCACHEPREFIX"] = os.path.join(scratch, "bytecode")  # or each check would compile torch again
    else:
        env["PYTHONDONTWRITEBYTECODE"] = "1"
    for name in ("NUMBA_CACHE_DIR", "OUTLINES_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "XDG_CACHE_HOME"):
        env.update({name: os.path.join(scratch, name.lower())} if scratch else {})
    return env


def check(library: tuple[str, str, str, str], scratch: str | None) -> dict[str, str]:
    """Import a module and exercise it. ``step`` is how far that got, and ``outcome`` how the step ended."""
    package, module, exercise, program = library
    result = {"package": package, "module": module, "step": "import"}
    try:
        done = subprocess.run(
            [sys.executable, "-c", _PROGRAM, module, program],
            cwd=scratch or os.sep,
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        return {**result, "outcome": "timeout", "log": f"no answer in {SECONDS} s"}
    before, imported, after = done.stdout.partition(_IMPORTED)
    result["step"] = exercise if imported and exercise else "import"
    failed = "crash" if done.returncode < 0 else "broken"
    outcome = {0: "pass" if imported else "broken", _CANNOT_DRIVE: "not-run", -9: "not-run"}.get(
        done.returncode, failed
    )
    log = (after if imported else before).strip() + (
        f"\nKilled by signal {-done.returncode}" if done.returncode < 0 else ""
    )
    return {**result, "outcome": outcome, "log": log[-MAX_LOG:]}


def checks(installed: dict[str, str], scratch: str | None) -> list[dict[str, str]]:
    """Every library that is there, then vLLM's guided-decoding modules if vLLM imports."""
    present = [item for item in LIBRARIES if item[0] in installed or _folder_of(item[1].partition(".")[0])]
    present = [item for item in present if "." not in item[1] or "transformers" in installed]
    with ThreadPoolExecutor(max(1, min(4, (os.cpu_count() or 1) // 2))) as pool:
        found = list(pool.map(lambda item: check(item, scratch), present))
        root = _folder_of("vllm")
        if root and found[-1]["outcome"] == "pass":
            files = sorted(path for pattern in _VLLM_MODULES for path in root.glob(pattern))
            modules = [".".join(path.relative_to(root.parent).with_suffix("").parts) for path in files]
            found += pool.map(lambda module: check(("vllm", module, "", ""), scratch), modules)
    return found


def _private() -> list[tuple[str, str]]:
    """Patterns for what only this machine knows to be private, with what to put in their place."""
    hidden = [
        (re.escape(value), "<secret>") for name, value in os.environ.items() if _SECRET.search(name) and len(value) >= 8
    ]
    home, host = os.path.expanduser("~"), socket.gethostname()
    hidden += [(rf"{re.escape(home)}(?![\w.-])", "~")] if len(home) > 1 else []
    hidden += [(rf"\b{re.escape(host)}\b", "<host>")] if len(host) >= 6 and host != "localhost" else []
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
        if user != "root" and not _folder_of(re.sub(r"\W", "_", user)):  # images often call their user vllm
            hidden.append((rf"(?<=[/\\_='-]){re.escape(user)}(?![A-Za-z0-9])", "<user>"))
    return hidden


def _anonymous(value: Any, hidden: list[tuple[str, str]]) -> Any:
    if isinstance(value, dict):
        return {
            name: item if name in ("package", "module") else _anonymous(item, hidden) for name, item in value.items()
        }
    if isinstance(value, list):
        return [_anonymous(item, hidden) for item in value]
    for pattern, replacement in hidden:
        value = re.sub(pattern, replacement, value)
    return value


def collect() -> dict[str, Any]:
    """Everything that ``guidecheck doctor`` needs."""
    installed, scratch = packages(), None
    with suppress(OSError):  # a container may have nowhere to write
        scratch = tempfile.mkdtemp(prefix="guidecheck-")
    try:
        results = checks(installed, scratch)
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
    gpus, driver = devices()
    seen_by_torch = re.findall(
        r"(?m)^gpu: (\w+) (.*)", "\n".join(item["log"] for item in results if item["module"] == "torch")
    )
    settings = {name: value for name, value in os.environ.items() if _SETTINGS.match(name)}
    return {
        "guidecheck_collector": FORMAT,
        "python": platform.python_version(),
        "system": " ".join([platform.system(), *platform.libc_ver()]).strip(),
        "cpu_arch": platform.machine(),
        "packages": installed,
        "requires": [
            item for item in (metadata.requires("vllm") if "vllm" in installed else ()) or () if "@" not in item
        ],
        "gpus": gpus or [{"name": name, "arch": arch} for arch, name in seen_by_torch],
        "driver": driver,
        **_anonymous({"settings": settings, "caches": caches(installed), "checks": results}, _private()),
    }


if __name__ == "__main__":
    # Piped or given with -c, Python looks in the current folder first, where a checkout could pass for an install.
    sys.path[:] = [place for place in sys.path if place]
    print(json.dumps(collect()))
