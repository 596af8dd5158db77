from support.model_server import call


def preference(statement, quote, **more):
    return call("remember", type="Preference", statement=statement, quote=quote, **more)


def prepare(box, model):
    box.commit()
    model.script(
        preference("Report lead times in days.", "we report lead times in days"),
        "Noted.",
        preference("Report lead times in hours.", "report lead times in hours", replaces="in days"),
        "Noted.",
    )
