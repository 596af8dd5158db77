from support.model_server import done, review, shell


def prepare(box, model):
    box.write("prices.csv", "tea,3\n")
    box.write("README.md", "# Shop\n")
    box.commit()
    model.script(
        [shell("cut -d, -f1 prices.csv > items.txt"), done("Wrote items.txt.")],
        [shell("echo 'See [the items](items.txt).' >> README.md"), done("Added the link.")],
        reviews=[review(), review()],
    )
