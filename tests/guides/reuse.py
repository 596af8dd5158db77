from support.learning import example, holds
from support.model_server import done, review, shell

DRAFT = """\
---
description: Add up a region's sales
inputs:
  region: {description: whose sales, default: north}
---
## Steps

1. Add up the region's sales into total.txt.
   ```sh run
   awk -F, -v r="$region" '$1 == r {s += $2} END {print s + 0}' sales.csv > total.txt
   ```
"""


def prepare(box, model):
    box.write("sales.csv", "region,amount\nnorth,10\nsouth,25\nnorth,32\n")
    box.commit()
    other = {"sales.csv": "region,amount\nwest,7\nnorth,1\nwest,100\n"}
    model.script(
        shell("cat sales.csv"),
        shell("echo 42 > total.txt"),
        done("North sold 42."),
        DRAFT,
        example(other, holds("total.txt", "107\n"), inputs="region=west"),
        reviews=[review()],
    )
