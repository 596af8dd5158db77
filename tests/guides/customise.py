from support.model_server import call, done


def prepare(box, model):
    box.write("rota.txt", "Ada\n")
    box.write("stock.csv", "tea,7\nrye,2\n")
    restore = "## Steps\n1. Restore the backup.\n```confirm\nOverwrite the live data?\n```\n"
    box.write("WORKFLOWS/restore.md", restore)
    model.script(call("stock", item="tea"), done("7 are left."))
