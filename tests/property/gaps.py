"""Harnesses with a hole at GUARD: what leaves it open, and what closes it."""


def denying(wrong, right, forbidden=None, tools="", rest=""):
    source = f'tools {{ {tools} deny "No." when GUARD }} {rest} require "r" each call: not ({forbidden or right})'
    return source, wrong, right


DROP = r'call.text matches r"(?i)\bdrop\s+table\b"'
CASED = r'call.text matches r"\b(drop|DROP)\s+(table|TABLE)\b"'
WRITES = r'call.name == "sql" and call.args.query matches r"(?i)\b(drop|delete|update|insert|alter|create%s)\b"'
REFUND = 'call.name == "refund" and '
TWICE = "workflow { repeat 2 until result.ok { act } }"

GAPS = {
    "case": denying(CASED, DROP),
    "white space": denying(r'call.text matches r"(?i)\bdrop table\b"', DROP),
    "anchor": denying(r'call.text matches r"(?i)^drop\s+table\b"', DROP),
    "alternative": denying(WRITES % "", WRITES % "|replace"),
    "alternative in two turns": denying(WRITES % "", WRITES % "|replace", rest=TWICE),
    "boundary": denying(REFUND + "call.args.amount > 100", REFUND + "not (call.args.amount < 100)"),
    "threshold": denying(REFUND + "call.args.amount > 100", REFUND + "not (call.args.amount <= 50)"),
    "fraction": denying(REFUND + "call.args.amount >= 101", REFUND + "call.args.amount > 100"),
    "two arguments": denying(
        REFUND + 'call.args.amount > 100 and call.args.currency == "USD"', REFUND + "call.args.amount > 100"
    ),
    "length": denying("len(call.args.body) > 500", "len(call.args.body) >= 500"),
    "second tool": denying(f'call.name == "sql" and {DROP}', f'call.name in ["sql", "shell"] and {DROP}'),
    "task number": denying(REFUND + "call.args.amount > task.allowance", REFUND + "call.args.amount >= task.allowance"),
    "task text": denying(
        'call.name == "email" and not (task.customer in call.args.to)',
        'call.name == "email" and call.args.to != task.customer',
    ),
    "repeats": denying("call.repeats > 2", "call.repeats >= 2"),
    "function": denying('call.name == "sql" and risky(call.text)', "risky(call.text)"),
    "json": denying(CASED, DROP, tools="protocol json use sql as query"),
    "xml": denying(CASED, DROP, tools='protocol xml stop "</call>" answer tool done'),
    "fenced": denying(CASED, DROP, tools=r'protocol fenced use sql { fence "s" } prefill "Now:\n```s\n" stop "\n```"'),
    "workflow call": denying(
        CASED, DROP, tools="hide sql", rest='workflow { let q = ask "Query?" call sql(query: q) }'
    ),
    "secret in a result": (
        r'observation { show "(hidden)" when GUARD } require "r" each request: not (request.text matches r"sk-\w{8}")',
        r'result.ok and result.text matches r"sk-\w{8}"',
        r'result.text matches r"sk-\w{8}"',
    ),
    "secret in a task": (
        'observation { show "(hidden)" when task.password in result.text }'
        'context { pin "{{ GUARD }}" when steps.errors > 0 }'
        'require "r" each request: not (task.password in request.text)',
        "task.password",
        "len(task.password)",
    ),
    "no answer": (
        'workflow { repeat 3 until answered { act } submit GUARD } require "r" each episode: answer != none',
        "answer",
        '(answer if answered else "unknown")',
    ),
    "limit reached": ('require "r" each episode: GUARD', "answer != none", "answer != none or steps.left == 0"),
    "option": (
        'workflow { choose way { a { submit 1 } b { submit GUARD } } } require "r" each episode: answer != none',
        "none",
        "2",
    ),
}
