"""A model that can reason, made from one that cannot."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

_THINKING_TEMPLATE = (
    "{% for message in messages %}{{ message['content'] }}\n{% endfor %}"
    "{% if enable_thinking is defined and not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
)


def model_with_think_tokens(model: str, target: Path) -> str | None:
    """Write the model to ``target`` with ``<think>`` tokens, made by renaming two special ones that it does not use."""
    source = Path(model)
    if not (source / "tokenizer.json").exists() or not (source / "tokenizer_config.json").exists():
        return None
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    config = json.loads((source / "tokenizer_config.json").read_text(encoding="utf-8"))
    added = {entry["content"]: entry for entry in tokenizer["added_tokens"]}
    in_use = json.dumps({name: value for name, value in config.items() if name.endswith("_token")})
    spare = [] if "<think>" in added else [name for name in added if name not in in_use][-2:]
    if "<think>" not in added and len(spare) < 2:
        return None
    for old, new in zip(spare, ("<think>", "</think>")):
        added[old].update(content=new, special=False)
        if old in tokenizer["model"]["vocab"]:
            tokenizer["model"]["vocab"][new] = tokenizer["model"]["vocab"].pop(old)
    for name in ("added_tokens_decoder", "additional_special_tokens"):
        config.pop(name, None)
    target.mkdir(exist_ok=True)
    shutil.copyfile(source / "config.json", target / "config.json")
    (target / "tokenizer.json").write_text(json.dumps(tokenizer))
    config.update(chat_template=_THINKING_TEMPLATE, tokenizer_class="PreTrainedTokenizerFast")
    (target / "tokenizer_config.json").write_text(json.dumps(config))
    return str(target)
