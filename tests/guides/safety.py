from support.model_server import shell


def prepare(box, model):
    box.write("tidy.sh", "rm *.txt\n")
    box.commit()
    box.write("notes.txt", "Order more tea.\n")
    box.write("old.log", "")
    model.script(shell("sh tidy.sh"))
