"""Records what transformers makes of the styles beside this file, under other settings."""

import json
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

HERE = Path(__file__).parent
TEXT = " the  cafe\u0301 12<|end|>the mouse <s> cheese\u200dword word \u24b6word, the"
SAID = 'a <b> & "é"\n'
CONFIG, OLDER = "tokenizer_config.json", "special_tokens_map.json"
STRIPPING = {"content": "he", "lstrip": True, "rstrip": True, "normalized": False}
CUT = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
PADDED = {
    "strategy": {"Fixed": 99},
    "direction": "Left",
    "pad_to_multiple_of": None,
    "pad_id": 0,
    "pad_type_id": 0,
    "pad_token": "<unk>",
}
TEMPLATE = (
    "{{ mask_token }}{{ pad_token is defined }}\r\n{% for m in messages %}"
    "{%- generation %}{{ m.content | tojson }}{% endgeneration -%}\n{% endfor %}.\n"
)

# Each is a style, and by file, the keys that replace its own.
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "words": ("digits", {}),
    "GPT-2's class": ("digits", {CONFIG: {"tokenizer_class": "GPT2TokenizerFast"}}),
    "NeoX's class": ("llama3", {CONFIG: {"tokenizer_class": "GPTNeoXTokenizer"}}),
    "Gemma's class": ("prepend", {CONFIG: {"tokenizer_class": "GemmaTokenizer"}}),
    "the model's class": (
        "neox",
        {CONFIG: {"tokenizer_class": None}, "config.json": {"model_type": "gpt2"}},
    ),
    "a space first": (
        "neox",
        {CONFIG: {"tokenizer_class": "GPTNeoXTokenizer", "add_prefix_space": True}},
    ),
    "no space first": ("llama2", {CONFIG: {"add_prefix_space": False}}),
    "legacy": ("llama2", {CONFIG: {"legacy": True}}),
    "the older map": ("neox", {OLDER: {"eos_token": "<unk>", "sep_token": STRIPPING}}),
    "the older map, unread": (
        "llama3",
        {CONFIG: {"added_tokens_decoder": {}}, OLDER: {"eos_token": "<unk>"}},
    ),
    "further tokens": (
        "neox",
        {CONFIG: {"additional_special_tokens": ["he"], "image_token": "s"}},
    ),
    "split tokens": ("neox", {CONFIG: {"split_special_tokens": True}}),
    "cut and padded": (
        "neox",
        {"tokenizer.json": {"truncation": CUT, "padding": PADDED}},
    ),
    "a template's file": (
        "llama3",
        {CONFIG: {"mask_token": "<unk>"}, "chat_template.jinja": TEMPLATE},
    ),
}


def record(style: str, changes: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        files = {p.name: json.loads(p.read_text()) for p in (HERE / style).iterdir()}
        for name in files | changes:
            change = changes.get(name, {})
            if not isinstance(change, str):
                change = json.dumps(files.get(name, {}) | change)
            (Path(folder) / name).write_bytes(change.encode())
        t = AutoTokenizer.from_pretrained(folder)
    ids = t(TEXT, add_special_tokens=False)["input_ids"]
    chat = [{"role": "user", "content": SAID}]
    return {
        "style": style,
        "changes": changes,
        "ids": ids,
        "decoded": t.decode(ids),
        "adds": t("a")["input_ids"][0] == t.bos_token_id,
        "eos": t.eos_token_id,
        "chat": t.chat_template and t.apply_chat_template(chat, tokenize=False),
    }


cases = {name: record(*case) for name, case in CASES.items()}
(HERE / "settings.json").write_text(
    json.dumps({"text": TEXT, "said": SAID, "cases": cases}) + "\n"
)
