from support.model_server import review


def prepare(box, model):
    model.script(reviews=[review()] * 2)
    box.write("shipping.py", "FEE = 4\n")
    box.write(
        "tests/test_fee.py", "from shipping import FEE\n\ndef test_fee():\n    assert FEE == 4\n"
    )
    box.write("TOOLS.md", "---\ntest: python -m pytest -q\n---\n")
    box.commit()
    box.sh("git checkout -qb fee; sed -i s/4/5/ shipping.py tests/test_fee.py; git commit -qam Fee")
