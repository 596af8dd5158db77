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
        reviews=[review()],
    )
