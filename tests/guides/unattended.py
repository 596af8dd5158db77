def prepare(box, model):
    (box.root / "SOUL.md").unlink()
    box.write(".mdos/SOUL.md", "Be careful.\n")
