from support.model_server import done


def prepare(box, model):
    box.commit()
    model.usage = lambda body: {"prompt_tokens": 1200, "completion_tokens": 20}
    model.script(done(), done("Tea."))
