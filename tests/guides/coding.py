from support.model_server import call, done, review, shell

TESTS = "from paging import page_count\n\ndef test_full():\n    assert page_count(20, 10) == 2\n"
NEW_TEST = "== 2\n    assert page_count(21, 10) == 3\n"


def prepare(box, model):
    box.write("paging.py", "def page_count(total, size):\n    return total // size\n")
    box.write("test_paging.py", TESTS)
    box.write("TOOLS.md", "---\ntest: pytest -q\n---\n")
    box.commit()
    model.script(
        shell("grep -n 'def page' *.py"),
        done("In page_count(), in paging.py. It rounds down."),
        [
            call("edit", path="paging.py", old="total // size", new="-(-total // size)"),
            call("edit", path="test_paging.py", old="== 2\n", new=NEW_TEST),
            done("page_count() now rounds up."),
        ],
        reviews=[review()],
    )
