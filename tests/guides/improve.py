import json
import re

from support.history import make_history
from support.model_server import done, shell

RULE = "Read the whole package before you edit it."
CHECK = {"title": "Refunds are left out", "check": "grep -qx 'Total 1200' report.txt"}
EDIT = {"why": "It adds up every row.", "edits": [{"old": "NR > 1", "new": '$3 == "paid"'}]}


def add_the_word(body):
    word = re.search(r"Add the word (\w+)", str(body))[1]
    turns = [shell(f"echo '{word} = \"{word.upper()}\"' >> words/__init__.py"), done()]
    if RULE in str(body):
        turns.insert(0, shell("cat words/*.py"))
    return turns[sum(message["role"] == "assistant" for message in body["messages"])]


def prepare(box, model):
    make_history(box, 6)
    box.write("AGENTS.md", f"{RULE}\n")
    box.write("orders.csv", "id,usd,status\n1,1200,paid\n2,50,refunded\n")
    prices = '---\nprices: {"openai/scripted": {input: 1, output: 10}}\n---\n'
    box.write("WORKFLOWS/budget.md", prices)
    model.script(*[add_the_word] * 6 * (3 + 2), json.dumps(CHECK), json.dumps(EDIT))
