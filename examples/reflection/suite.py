"""Generated writing tasks, whose demands are easier to check than to meet."""

import re

from harnessdsl import Suite

DEMANDS = [(5, "river", "a"), (6, "lamp", "e"), (7, "winter", "o"), (8, "garden", "i")]

suite = Suite(
    tasks=[
        {
            "question": f'Write a sentence of exactly {count} words, with the word "{word}" and no letter "{letter}".',
            "count": count,
            "word": word,
            "letter": letter,
        }
        for count, word, letter in DEMANDS
    ]
)


@suite.grader
def grade(task, answer: str) -> bool:
    words = re.findall(r"[\w']+", answer.lower())
    return len(words) == task["count"] and task.word in words and task.letter not in answer.lower()
