"""Writes a small tokenizer in each family's style, and what transformers makes of texts with them.

Usage: python styles.py FOLDER_OF_TEXTS (the shared shift/data). Needs transformers 5.
"""

import hashlib
import json
import random
import sys
from pathlib import Path
from typing import Any

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoTokenizer

HERE = Path(__file__).parent
PUBLISHED = [
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "EleutherAI/pythia-70m",
    "HuggingFaceTB/SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
PARTS = [
    *[
        "the",
        " the",
        "mouse",
        " cheese",
        "The",
        "it's",
        "'S",
        "'ll",
        "'",
        "I'M",
        "12",
        "3456",
        " 7",
        "½",
        "²",
        "٣",
        ".",
        "...",
        "!?",
        "_",
        "-",
    ],
    *[
        " ",
        " ",
        "  ",
        "   ",
        " " * 30,
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "\x0b",
        "\x0c",
        "\x1c",
        "\x85",
        "\xa0",
        "\u2003",
        "\u2028",
        "\u3000",
        "\u200b",
        "\ufeff",
    ],
    *[
        "é",
        "e\u0301",
        "a\u0323\u0307",
        "\u0301",
        "\u212b",
        "ﬁ",
        "한국어",
        "\u1112\u1161\u11ab",
        "日本語",
        "Привет",
        "مرحبا",
        "नमस्ते",
        "\u0958",
        "ไทย",
        "ß",
        "İ",
    ],
    *[
        "🙂",
        "👩‍👩‍👧",
        "🇬🇧",
        "👍🏽",
        "❤️",
        "\x00",
        "\x04",
        "\x7f",
        "\ufffd",
        "▁",
        "Ġ",
        "e" + "\u0301\u0323\u0302" * 15,
    ],
    *[
        "<|endoftext|>",
        "<|im_start|>",
        "<s>",
        "</s>",
        "<bos>",
        "<|end|>",
        "<|",
        "<left>",
        "<right>",
        "word",
        "<0x41>",
    ],
]
# Between them they use what the families' templates use.
TEMPLATES = {
    "llama2": """{% if messages[0]['role'] == 'system' %}{% set rest = messages[1:] %}{% set note = messages[0]['content'] %}{% else %}{% set rest = messages %}{% set note = false %}{% endif %}{% for turn in rest %}{% if (turn['role'] == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('turns must alternate') }}{% endif %}{% if loop.index0 == 0 and note != false %}{% set said = '<<\\n' + note + '\\n>>' + turn['content'] %}{% else %}{% set said = turn['content'] %}{% endif %}{% if turn['role'] == 'user' %}{{ bos_token + '[ ' + said.strip() + ' ]' }}{% elif turn['role'] == 'assistant' %}{{ ' ' + said.strip() + eos_token }}{% endif %}{% endfor %}""",
    "llama3": """{{- bos_token }}
{%- if not day is defined %}
    {%- set day = "1 May" %}
{%- endif %}
{%- if not tools is defined %}
    {%- set tools = none %}
{%- endif %}
{#- A comment. #}
{%- if messages[0]['role'] == 'system' %}
    {%- set note = messages[0]['content']|trim %}
    {%- set messages = messages[1:] %}
{%- else %}
    {%- set note = "" %}
{%- endif %}
{%- if tools is not none %}
    {{- "tools\\n" }}
{%- endif %}
{{- "Day: " + day + "\\n\\n" }}
{{- note }}
{% set seen = namespace(turns=0) %}
{% for turn in messages %}
  {% set seen.turns = seen.turns + 1 %}
  {% if not (turn.role == 'tool' or 'calls' in turn) %}
{{ '<' + turn['role'] + '>\\n\\n'+ turn['content'] | trim + '<|end|>' }}
  {% endif %}
{% endfor %}
{% for i in range(seen.turns) %}{{ i }}{% endfor %}
{%- if add_generation_prompt %}
    {{- '<assistant>\\n\\n' }}
{%- endif %}
""",
    "gemma": """{{ bos_token }}{% for turn in messages %}{% if (turn['role'] == 'assistant') %}{% set role = 'model' %}{% else %}{% set role = turn['role'] %}{% endif %}{{ '<' + role + '\n' + turn['content'] | trim + '>\n' }}{% endfor %}{% if add_generation_prompt %}{{'<model\n'}}{% endif %}""",
}
CHAT = [
    ("system", " Be brief. "),
    ("user", "Is 1 < 2 & {{ x }}?\n"),
    ("assistant", "Yes 🙂 \\n"),
    ("user", "Why?"),
]


def train(pre: Any, alphabet: list[str], texts: list[str], **options: Any) -> Tokenizer:
    t = Tokenizer(models.BPE(**options))
    t.pre_tokenizer = pre
    fallback = (
        [f"<0x{b:02X}>" for b in range(256)] if options.get("byte_fallback") else []
    )
    t.train_from_iterator(
        texts,
        trainers.BpeTrainer(
            vocab_size=600,
            initial_alphabet=alphabet,
            limit_alphabet=max(60, len(alphabet)),
            special_tokens=["<unk>", *fallback],
            show_progress=False,
        ),
    )
    state = json.loads(t.to_str())
    state["added_tokens"] = state["added_tokens"][:1]
    return Tokenizer.from_str(json.dumps(state))


def save(
    name: str, t: Tokenizer, family: str, bos: str, eos: str, adds_bos: bool
) -> None:
    t.add_special_tokens([bos, eos])
    if adds_bos:
        t.post_processor = processors.TemplateProcessing(
            single=f"{bos} $A", special_tokens=[(bos, t.token_to_id(bos))]
        )
    (HERE / name).mkdir(exist_ok=True)
    (HERE / name / "tokenizer.json").write_text(t.to_str())
    config = {
        "tokenizer_class": family,
        "bos_token": bos,
        "eos_token": eos,
        "chat_template": TEMPLATES.get(name),
    }
    (HERE / name / "tokenizer_config.json").write_text(json.dumps(config))


def write_styles(texts: list[str]) -> list[str]:
    byte_level = pre_tokenizers.ByteLevel
    for name, pre in {
        "neox": byte_level(add_prefix_space=False),
        "digits": pre_tokenizers.Sequence(
            [
                pre_tokenizers.Digits(individual_digits=False),
                byte_level(add_prefix_space=True),
            ]
        ),
        "llama3": pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(LLAMA3), "isolated"),
                byte_level(add_prefix_space=False, use_regex=False),
            ]
        ),
    }.items():
        t = train(pre, byte_level.alphabet(), texts, ignore_merges=name == "llama3")
        t.decoder = decoders.ByteLevel()
        if name == "neox":
            t.normalizer = normalizers.NFC()
            t.add_tokens([" " * n for n in range(2, 25)])
        if name == "digits":
            t.normalizer = normalizers.NFKC()
            t.add_tokens(
                [
                    AddedToken("<left>", lstrip=True),
                    AddedToken("<right>", rstrip=True),
                    AddedToken("word", single_word=True),
                ]
            )
        save(
            name,
            t,
            "PreTrainedTokenizerFast",
            "<|endoftext|>",
            "<|end|>",
            name == "llama3",
        )
    for name in ["llama2", "prepend", "gemma", "metaspace"]:
        t = train(
            pre_tokenizers.Metaspace(),
            ["▁"],
            texts,
            unk_token="<unk>",
            fuse_unk=True,
            byte_fallback=name != "metaspace",
        )
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        if name == "metaspace":
            t.decoder = decoders.Metaspace()
        elif name == "gemma":
            t.normalizer, t.decoder = (
                normalizers.Replace(" ", "▁"),
                decoders.Sequence(steps),
            )
            t.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
            t.add_tokens(
                [AddedToken(text, normalized=False) for text in ["\n", "\n\n", "▁▁"]]
            )
        else:
            t.normalizer = normalizers.Sequence(
                [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            )
            t.pre_tokenizer, t.decoder = (
                None,
                decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)]),
            )
        family = {"llama2": "LlamaTokenizer", "gemma": "GemmaTokenizer"}.get(
            name, "PreTrainedTokenizerFast"
        )
        save(name, t, family, "<bos>" if name == "gemma" else "<s>", "</s>", True)
    return ["neox", "digits", "llama3", "llama2", "prepend", "gemma", "metaspace"]


def write_other_models(texts: list[str]) -> list[str]:
    """WordPiece as a bare word list, Unigram, and a file whose class replaces its steps."""
    words = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    words.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words.train_from_iterator(
        texts, trainers.WordPieceTrainer(vocab_size=400, special_tokens=specials)
    )
    pieces = Tokenizer(models.Unigram())
    pieces.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pieces.train_from_iterator(
        texts[::2],
        trainers.UnigramTrainer(
            vocab_size=300, special_tokens=specials, unk_token="<unk>"
        ),
    )
    classes = {
        "wordpiece": "BertTokenizer",
        "unigram": "XLMRobertaTokenizer",
        "qwen": "Qwen2Tokenizer",
    }
    for name, family in classes.items():
        (HERE / name).mkdir(exist_ok=True)
        (HERE / name / "tokenizer_config.json").write_text(
            json.dumps({"tokenizer_class": family})
        )
    words.model.save(str(HERE / "wordpiece"))
    pieces.save(str(HERE / "unigram" / "tokenizer.json"), pretty=False)
    (HERE / "qwen" / "tokenizer.json").write_bytes(
        (HERE / "neox" / "tokenizer.json").read_bytes()
    )
    return list(classes)


def digest(value: Any) -> str:
    return hashlib.sha256(
        json.dumps(value, separators=(",", ":")).encode()
    ).hexdigest()[:8]


def main() -> None:
    draw = random.Random(1)
    texts = [
        "",
        "a\n\nb",
        *PARTS,
        *["".join(draw.choices(PARTS, k=draw.randint(2, 25))) for _ in range(300)],
    ]
    lines = [
        line
        for path in sorted(Path(sys.argv[1]).iterdir())
        for line in [
            path.read_bytes().decode(),
            *path.read_bytes().decode().split("\n"),
        ]
    ]
    prose = [
        "the mouse finds the cheese, and then it's in the other corner of the maze in 12 or 3456 steps"
    ] * 40
    styles = write_styles(texts[::3] + prose) + write_other_models(texts[::3] + prose)
    expected = {}
    for name in styles + PUBLISHED:
        t = AutoTokenizer.from_pretrained(HERE / name if name in styles else name)
        ids = t(texts, add_special_tokens=False)["input_ids"]
        expected[name] = {
            "texts": " ".join(digest(one)[:4] for one in ids),
            "decoded": digest([list(t.decode(one).encode()) for one in ids]),
            "corpus": digest(t(lines, add_special_tokens=False)["input_ids"]),
            "bos": (t("")["input_ids"] + [-1])[0],
            "closing": (t("")["input_ids"] + [-1, -1])[1],
            "chat": t.chat_template
            and t.apply_chat_template(
                [{"role": r, "content": c} for r, c in CHAT],
                tokenize=False,
                add_generation_prompt=True,
            ),
        }
    chat = [{"role": r, "content": c} for r, c in CHAT]
    (HERE / "expected.json").write_text(
        json.dumps(
            {"texts": texts, "chat": chat, "tokenizers": expected}, ensure_ascii=False
        )
    )


main()
