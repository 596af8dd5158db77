"""Cases, and a scripted model that keeps no state, so that trials can share it in any order."""

import re

from support.model_server import done, plan, shell

SKILL = "---\nname: notes\ndescription: Write notes\n---\nWrite the note to out.txt.\n"


def word_case(word, expected=None):
    check = f"grep -qx {expected or word} out.txt"
    return f"## Note {word}\n\nNote the word {word}.\n\n```sh check\n{check}\n```\n\n"


def give_skill(box, cases, text=SKILL):
    box.write("SKILLS/notes/SKILL.md", text)
    return box.write("SKILLS/notes/EXAMPLES.md", cases)


def note_the_word(body):
    """It writes in capitals only if its instructions say so."""
    system, task = (message["content"] for message in body["messages"][:2])
    word = re.search(r"Note the word (\w+)", task)[1]
    return shell(f"echo {word.upper() if 'CAPITALS' in system else word} > out.txt")


def in_every_trial(model, *replies):
    """Each trial plans, gives these replies in order, and says done."""
    turns = [plan("test -s out.txt"), *replies]

    def reply(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        found = turns[turn] if turn < len(turns) else done()
        return found(body) if callable(found) else found

    model.replies = [reply] * 5000


def trials_begun(model):
    work = [body for body in model.requests if body not in model.review_requests]
    return sum(all(m["role"] != "assistant" for m in body["messages"]) for body in work)
