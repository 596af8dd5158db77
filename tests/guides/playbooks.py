def prepare(box, model):
    box.commit()
