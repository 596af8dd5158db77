import json


def prepare(box, model):
    def hook(event, **fields):
        given = {"hook_event_name": event, "session_id": "s", "cwd": str(box.root), **fields}
        box.cli("hook", "claude", stdin=json.dumps(given))

    def use(tool, name, **given):
        hook("PreToolUse", tool_name=tool, tool_input=given)
        box.write(name, "tea,4\n")
        hook("PostToolUse", tool_name=tool, tool_input=given)

    (box.root / "SOUL.md").unlink()
    box.write("prices.csv", "tea,3\n")
    box.commit()
    box.cli("init")
    hook("UserPromptSubmit", prompt="Raise the price of tea, and export the list.")
    use("Edit", "prices.csv", file_path="prices.csv")
    box.write("notes.txt", "mine\n")
    use("Bash", "export.csv", command="cp prices.csv export.csv")
    hook("Stop")
