import json

import pytest

from tests.support import play

CASES = {
    "1 + 2 * 3 - -4 / 2": 9,
    "(1 + 2) * 3": 9,
    "[7 / 2, 4 / 2, 1 / 0, 1e308 * 10, none - 1]": [3.5, 2, None, None, None],
    '["a" + "b", [1] + [2], none + 1, "x" + none, task.city + 1]': ["ab", [1, 2], 1, "x", None],
    '[1 == 1.0, task.tags == ["a", "b"], [1] == [true], none == none, 1 != 2]': [True, True, False, True, True],
    '[1 < 2, 2 <= 2, "b" > "a", 1 >= 2, none < 1, task.city > 1]': [True, True, True, False, False, False],
    "[true and false, true or false, not none, memory.x or task.city]": [False, True, True, True],
    '["a" in task.tags, "sl" in "Oslo", "id" in task, none in [none], "a" in none]': [True, True, True, False, False],
    '["a" not in task.tags, 1 + 1 not in [1], "a" not in none, not 1 not in [1]]': [False, True, True, True],
    "[steps.succeeded == [], steps.succeeded == steps.succeeded, steps.used < 1]": [True, True, True],
    '["Oslo" matches "sl", "Oslo" matches r"^\\d", none matches ""]': [True, False, False],
    '[task.tags[0], task.tags[-1], task.tags[2], task["city"], memory.a.b[0]]': ["a", "b", None, "Oslo", None],
    "[(1 if true else 2), (1 if none else 2 if false else 3)]": [1, 3],
    '[len("abc"), len(task.tags), len(none)]': [3, 2, 0],
    '[head("abc", 2), tail("abc", 2), tail("abc", 0), head([1, 2]), tail("a\\nb")]': ["ab", "bc", "", 1, "b"],
    '[lower("AÉ"), trim(" a\\n"), json("é\\""), lower(none)]': ["aé", "a", '"é\\""', None],
    '[join([1, "a", none], "-"), join(task.tags)]': ["1-a-", "a\nb"],
    "unique([1, true, 1.0, [1], [1]])": [1, True, [1]],
    '[most_common([none, none, "b", "a", "a", "b"]), most_common([none])]': ["b", None],
    '[extract("a12b3", r"\\d+"), extract("a12", r"a(\\d)"), extract("a", "b")]': ["12", "1", None],
    '[find("a12b3", r"\\d+"), find("a1b2", r"([a-z])\\d")]': [["12", "3"], ["a", "b"]],
    '"{{ none }}|{{ 2.50 }}|{{ true }}|{{ task.tags }}|{{ "in {{ 1 }}" }}|{{ 1 if false else 2 }}"': '|2.5|true|["a", "b"]|in 1|2',
    r'"\n\t\"\\\{{ \d $x { } }} # no comment"': '\n\t"\\{{ \\d $x { } }} # no comment',
    r'r"\n{{ x }}"': r"\n{{ x }}",
    '"""\n    one "{{ 1 }}"\n\n      two\\n\n  """': 'one "1"\n\n  two\n',
    'r"""\n  a\\n "b"\n   {{c}}\n"""': 'a\\n "b"\n {{c}}',
}


@pytest.mark.parametrize(("source", "value"), CASES.items(), ids=range(len(CASES)))
def test_value(source, value):
    assert json.dumps(play(f"workflow {{ submit {source} }}").episode.answer) == json.dumps(value)


@pytest.mark.parametrize(
    ("start", "step"),
    [('"ab"', "x + x"), ('"ab"', '"{{ x }}{{ x }}"'), ("[1]", "x + x"), ("[1]", "[x]"), ("2", "x * x")],
)
def test_a_value_that_grows_without_end_becomes_none(start, step):
    body = f"workflow {{ let x = {start} repeat 200 {{ let x = {step} if x == none {{ submit true }} }} }}"
    assert play(body).episode.answer is True


def test_patterns_match_in_linear_time():
    body = f'workflow {{ submit "{"a" * 5000}!" matches "^(a+)+$" }}'
    assert play(body).episode.answer is False
