from support.model_server import call, done, review, write

TEST = "from slugs import slug\n\ndef test_{}():\n    assert slug({!r}) == 'a-b'\n"
OLD = "text.replace(' ', '-')"
HALF = "text.replace('  ', ' ').replace(' ', '-')"


def prepare(box, model):
    del box.env["MDOS_EXAM"]
    box.write("slugs.py", f"def slug(text):\n    return {OLD}\n")
    box.write("test_slugs.py", TEST.format("one_space", "a b"))
    box.write("TOOLS.md", "---\ntest: pytest -q\n---\n")
    box.commit()
    model.script(
        [call("edit", path="slugs.py", old=OLD, new=HALF), done()],
        [call("edit", path="slugs.py", old=HALF, new="'-'.join(text.split())"), done()],
        exams=[[write("test_runs.py", TEST.format("three_spaces", "a   b")), done()]],
        reviews=[review(why="It handles two spaces."), review(why="It joins words with one dash.")],
    )
