"""A small project in which each commit adds a word, and a worker that obeys its AGENTS.md."""

WORDS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay"]
HELPFUL, HARMFUL = "Keep lines short.\n", "Write every value in lower case.\n"


def commit(box, message, word="", code="", test=""):
    """Returns the commit's id."""
    number = len(list(box.root.glob("tests/test_*.py")))
    if word:
        code, test = (
            f'{code}{word} = "{word.upper()}"\n',
            f'assert words.{word} == "{word.upper()}"',
        )
    box.write("words/__init__.py", box.read("words/__init__.py") + code)
    box.write(
        f"tests/test_{word or number}.py",
        f"import unittest, words\nclass T(unittest.TestCase):\n    def test(self): {test}\n",
    )
    box.write("../message", message)
    return box.sh("git add -A; git commit -qF ../message; git rev-parse HEAD").strip()


def make_history(box, number, cases=False):
    box.write("TOOLS.md", "---\ntest: python -m unittest -v\n---\n")
    box.write("words/__init__.py", '"""Words, in capitals."""\n')
    box.write("tests/__init__.py", "")
    box.commit()
    made = {
        word: commit(box, f"Add the word {word} to the package", word) for word in WORDS[:number]
    }
    if cases:
        sections = (f"## {word}\n```from\ncommit {name}\n```\n" for word, name in made.items())
        box.write("EXAMPLES.md", "".join(sections))


def worker_script(box):
    script = """
        word=$(grep -o 'Add the word [a-z]*' | head -1 | cut -d' ' -f4)
        value=$(echo "$word" | tr a-z A-Z)
        grep -qs 'lower case' AGENTS.md && value=$word
        echo "$word = '$value'" >> words/__init__.py
        """
    return f"sh {box.write('../worker.sh', script)}"
