from support.learning import draft, example, holds
from support.model_server import done, review, shell


def prepare(box, model):
    (box.root / "SOUL.md").unlink()
    box.write("README.md", "# Shop\n\nSells tea.\n\n## Install\n\n## Use\n")
    box.commit()
    model.script(
        shell("grep '^# ' README.md > OUTLINE.txt"),
        done("Wrote OUTLINE.txt."),
        shell("grep '^#' README.md > OUTLINE.txt"),
        done("Wrote OUTLINE.txt, with the subheadings."),
        draft("grep '^#' README.md > OUTLINE.txt").replace("Work it out.", "List the headings."),
        example(
            {"README.md": "# Tea\n\ntext\n\n### Green\n"},
            holds("OUTLINE.txt", "# Tea\n### Green\n"),
        ),
        reviews=[review()],
    )
