"""Render generated chat templates with transformers, and print them as JSON.

python generate.py SEED COUNT [FOLDER] > expected.json

FOLDER may hold further templates, named *.jinja. A text of null means an error.
"""

import json
import random
import sys
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

USER = {"role": "user", "content": " Is it <b>wet</b> in Tromsø? "}
REPLY = {"role": "assistant", "content": "<think>\nlook\n</think>\n\nIt is "}
CALL = {"name": "rain", "arguments": {"town": "Tromsø", "days": [1, 2.0], "mm": True}}
PROPERTIES = {
    "town": {"type": "string", "description": "A town's name", "enum": ["a", "ø"]},
    "days": {"type": "array", "description": "<from> now", "items": {"type": "number"}},
    "mm": {"type": "boolean", "description": "Metric", "default": None},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["town"]}
TOOL = {"name": "rain", "description": 'Tells "rain"', "parameters": PARAMETERS}
CONVERSATIONS: list[dict[str, Any]] = [
    {"messages": [USER, REPLY, {**USER, "name": None}], "prompt": True},
    {"messages": [{"role": "system", "content": "Be brief.\n"}, USER, REPLY]},
    {"messages": [USER, REPLY], "continue": True},
    {"messages": [USER, {**REPLY, "reasoning": "Hm."}, USER], "prompt": True},
    {
        "messages": [USER, {**REPLY, "content": [{"type": "text", "text": "It "}]}],
        "continue": True,
    },
    {
        "messages": [
            USER,
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"type": "function", "id": "a" * 9, "function": CALL}],
            },
            {"role": "tool", "name": "rain", "tool_call_id": "a" * 9, "content": "4"},
        ],
        "tools": [{"type": "function", "function": TOOL}],
        "prompt": True,
    },
]

# Each of these is rendered for every conversation, and none may be refused.
WHOLE = [
    """{%- macro kind(p, depth=0) -%}
  {%- if p.type == 'array' -%}{{ kind(p['items'], depth + 1) }}[]
  {%- else -%}{{ p.type | upper }}{{ depth if depth }}{%- endif -%}
{%- endmacro -%}
{{ bos_token }}{{ strftime_now('%-d %b %Y') }}
{% for tool in tools or [] %}
    {% for name, p in tool.function.parameters.properties | dictsort if name != 'x' %}
  {{ name }}: {{ kind(p) }}{{ ' = ' ~ p.default if p.default is defined }}
    {% endfor %}
{{ tool | tojson(indent=2) }}
{% endfor %}
{% set ns = namespace(asked=0) %}
{% for m in messages %}
    {% if m.role == 'user' %}{% set ns.asked = ns.asked + 1 %}{% endif %}
[{{ m.role | capitalize }} {{ ns.asked }}{{ m.thinking }}{{ m | list }}]
    {% generation %}
        {% if m.content is string %}{{ m.content }}{% else %}
{{ m.content | selectattr('type', 'eq', 'text') | map(attribute='text') | join }}
        {%- endif %}
    {% endgeneration %}
    {% for call in m.tool_calls %}{{ call.function | tojson }}{{ call }}{% endfor %}
{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}[Assistant] {% endif %}
""",
    "{% for m in messages %}{{ m.role }} {{ m.content | trim }} {% endfor %}\n\n",
    "{% if tools is defined and messages[0].name is not none %}{{ tools }}{% endif %}",
    "{% set n = 1 %}{% for m in messages %}{% set n = n + 1 %}{{ n }}{% endfor %}{{ n }}",
    """{% for i in range(4) %}{% for j in range(9, 0, -3) %}
{% if j == 3 and i %}{% break %}{% elif j == 9 %}{% continue %}{% endif %}
{{ loop.index }}{{ loop.cycle('a', 'b') }}{{ loop.previtem }}{% endfor %}
{{ loop.revindex }}{% else %}none{% endfor %}{% for i in [] %}{% else %}x{% endfor %}""",
    """{% set a, (b, c) = 1, 'xy' %}{% set s | upper %}{% set a = 5 %}{{ b }}{% endset %}
{% with a = a + 1, d = a %}{{ a, d }}{% endwith %}{{ s }}{{ a }}{{ c }}
{% filter replace('a', 'b') | upper %} a {% endfilter %}""",
    """{% macro f(a, b=[1, 2], c=a) %}{{ a }}{{ b }}{{ c }}{% endmacro %}
{{ f(1) }}{{ f(c=3, a=2) }}{{ f(1, nothing) }}{{ f() }}{{ f(1) | length }}""",
    """{% set j, c = joiner(), cycler(1, 2) %}{% for k in dict(z=1, a=2, m=3) %}
{{ j() }}{{ k }}{{ c.next() }}{% endfor %}{{ {'a': {'b': 1}} }}{{ null }}""",
    r"""{{ 'a\r\x41\u00e9\101\q\'' "b" '}}' }}{% raw %} {{ x }} {% endraw %}{# {{ #}""",
    "{{ 'x' ~ 1 + 2 if false else 2 * 3 ~ 4 }}{{ -1 | abs }}{{ 1 + 2 is number }}",
    "{{ not 1 in [1] }}{{ 1 < 2 < 2 }}{{ 2 ** 3 ** 2 }}{{ [[1, 2]].0.1 }}{{ 1_0e1 }}",
    "{% if [] | select %}true when empty{% endif %}{{ [1] | tojson | safe ~ '<' }}",
]

# In these rules, a capital letter between dollars stands for a choice from its own.
RULES = {
    "S": r"""
        ''; ' a b  c '; 'a,b,,c'; 'naïve Straße-ΟΔΟΣ'; '\n\tx\r\ny\x1f\u00a0'; "it's 2 o'clock"
        'aaa'; '42'; ' -1.5 '; 'A<"😀">'; messages[0].content; messages[1]['content']
        $S$.$M$(); $S$.$P$($Q$); $S$.replace($Q$, $Q$); $S$.replace($Q$, $Q$, $I$)
        $S$[$I$:$I$]; $S$[::$I$]; $S$[$I$::-1]; $S$[$I$]; ($S$ + $S$); ($V$ ~ $V$); ($Q$ * $I$)
        $Q$.join($L$); ($V$ | $F$); ($L$ | join($Q$)); ('%s, %r%%' % ($V$, $V$))
        ('%03d %.1f' | format($N$, $N$)); '{} {{{a}}}'.format($V$, a=$V$); ($V$ | tojson($J$))
        ($S$ | replace($Q$, $V$)); ($S$ | indent($I$, $B$, blank=$B$)); ($V$ | trim($Q$))""",
    "Q": r"''; ' '; ','; 'a'; 'aa'; 'b '; 'ï'; '\n'; '</think>'; 'e'",
    "M": "strip; lstrip; rstrip; upper; lower; title; capitalize",
    "P": "strip; lstrip; rstrip; removeprefix; removesuffix",
    "F": "trim; upper; lower; title; capitalize; string; tojson; first; last; indent; join",
    "J": "indent=2; indent=0; ensure_ascii=true; sort_keys=true; separators=(',', ':')",
    "I": "0; 1; 2; 3; -1; -2; 7; -30; 30",
    "N": """
        $I$; $I$; 2.5; 0.1; 1e16; 1e-5; -0.5; true; ($N$ + $N$); ($N$ - $N$); ($N$ * $N$)
        ($N$ / $N$); ($N$ // $N$); ($N$ % $N$); (-$N$); ($V$ | length); ($V$ | int)
        ($V$ | float); ($N$ | round); ($N$ | round(1)); ($N$ | abs); ($V$ | wordcount)
        $S$.$X$($Q$); $S$.$X$($Q$, $I$); $S$.$X$($Q$, $I$, $I$); $L$.count($V$)
        ([$I$, $I$] | sum); ([$N$, $N$] | max); ([$N$, $N$] | min)""",
    "X": "find; rfind; count; index; rindex",
    "L": """
        []; ['b', 'A', 'a', 'B']; [$V$, $V$]; ($V$,); ($S$, $S$); $S$.split(); $S$.$Y$($Q$)
        $S$.$Y$($Q$, $I$); $S$.$Y$(maxsplit=$I$); $S$.splitlines(); $S$.splitlines(true)
        $S$.partition($Q$); $S$.rpartition($Q$); $L$[$I$:$I$]; $L$[::-1]; ($L$ + $L$)
        ($V$ | list); ($L$ | sort); ($L$ | sort(true, $B$)); ($D$ | dictsort); ($G$ | list)
        (messages | sort(attribute='role')); (range($I$, $I$, $I$) | list)""",
    "Y": "split; rsplit",
    "G": """
        $L$ | reverse; $L$ | unique; $L$ | map('$F$'); $L$ | select; $L$ | select('$T$')
        $L$ | reject('in', $L$); $D$ | items; $D$.items(); $D$.keys(); $D$.values()
        messages | selectattr('role', '==', 'user'); messages | rejectattr('name')
        messages | map(attribute='name', default=$V$); messages | map(attribute='role.0')""",
    "D": "{}; {'z': $V$, 'B': $V$, 'a': $V$}; {'items': 1}; messages[0]; dict(b=$V$, a=1)",
    "T": """
        defined; undefined; none; boolean; true; false; integer; float; number; string
        mapping; sequence; iterable; callable; lower; upper""",
    "B": """
        true; false; ($V$ is $T$); ($V$ is not $T$); ($G$ is $T$); ($N$ is odd); ($N$ is even)
        ($N$ is divisibleby 3); ($V$ is eq($V$)); ($V$ is sameas false); ($V$ == $V$)
        ($N$ $C$ $N$); ($S$ $C$ $S$); ($L$ $C$ $L$); ($Q$ in $V$); ($V$ not in $L$); (not $V$)
        $S$.startswith($Q$); $S$.endswith(($Q$, $Q$)); $S$.startswith($Q$, $I$); $S$.$Z$()
        ($D$.items is $T$); ($V$['title'] is defined); ($D$.pop is defined)""",
    "C": "<; <=; >; >=; !=; ==",
    "Z": "isspace; isalpha; isdigit; isalnum; islower; isupper",
    "V": """
        $S$; $S$; $S$; $N$; $N$; $L$; $L$; $B$; $B$; $D$; none; nothing; tools; ($V$).name
        $L$[$I$]; $D$.get('a'); $D$.get('role', $V$); ($V$ or $V$); ($V$ and $V$)
        ($V$ if $V$); ($V$ if $B$ else $V$); ($V$ | default($V$)); ($V$ | d($V$, true))""",
}
CHOICES = {
    name: [choice.strip() for choice in rule.strip().replace("\n", ";").split(";")]
    for name, rule in RULES.items()
}
SPACES = ["", "", " ", "  ", "\n", "\n ", " \n", "\n\n", "\t", "\r\n", "a", "\n\u00a0"]


def expand(rng: random.Random, name: str, depth: int) -> str:
    choices = CHOICES[name]
    if depth <= 0:
        choices = [c for c in choices if "$" not in c] or choices
    parts = rng.choice(choices).split("$")
    parts[1::2] = [expand(rng, part, depth - 1) for part in parts[1::2]]
    return "".join(parts)


def spaced(rng: random.Random, depth: int) -> str:
    """Tags of every kind, with white space around them and signs inside."""

    def tag(text: str, marks: str = "%%", signs: str = "  -+") -> str:
        opening, closing = rng.choice(signs).strip(), rng.choice(signs).strip()
        return f"{rng.choice(SPACES)}{{{marks[0]}{opening} {text} {closing}{marks[1]}}}"

    text = ""
    for _ in range(rng.randint(1, 2)):
        match rng.randrange(6 if depth else 3):
            case 0:
                text += tag("'x'", "{}", " -")
            case 1:
                text += tag("note", "##")
            case 2:
                text += tag("set a = 1")
            case 3:
                text += tag("raw", signs=" -") + spaced(rng, 0) + tag("endraw")
            case 4:
                text += tag("if true") + spaced(rng, depth - 1) + tag("endif")
            case 5:
                text += tag("for i in 'ab'") + spaced(rng, depth - 1) + tag("endfor")
    return text + rng.choice(SPACES)


def main() -> None:
    warnings.simplefilter("ignore")
    rng = random.Random(int(sys.argv[1]))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    )

    def render(template: str, conversation: dict[str, Any]) -> str | None:
        try:
            return tokenizer.apply_chat_template(
                conversation["messages"],
                tools=conversation.get("tools"),
                add_generation_prompt=conversation.get("prompt", False),
                continue_final_message=conversation.get("continue", False),
                chat_template=template,
                tokenize=False,
            )
        except Exception:  # noqa: BLE001 (a template may raise anything)
            return None

    found = [path for folder in sys.argv[3:] for path in Path(folder).glob("*.jinja")]
    templates = [(t, len(CONVERSATIONS)) for t in WHOLE]
    templates += [(path.read_text(), len(CONVERSATIONS)) for path in sorted(found)]
    for i in range(int(sys.argv[2])):
        expression = expand(rng, rng.choice("SSNLBBV"), rng.randint(1, 2))
        templates.append((f"{{{{ {expression} }}}}" if i % 5 else spaced(rng, 1), 1))
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = datetime(2025, 3, 9)  # noqa: DTZ001
        cases = [
            {"template": t, "texts": [render(t, c) for c in CONVERSATIONS[:n]]}
            for t, n in dict(templates).items()
        ]
    lines = ",\n".join(json.dumps(case) for case in cases)
    print(f'{{"conversations": {json.dumps(CONVERSATIONS)},\n"cases": [\n{lines}\n]}}')


if __name__ == "__main__":
    main()
