def prepare(box, model):
    box.cli("init")
    box.write("orders.csv", "item,price\ntea,4.50\nrye,\ntea,5.00\n")
