"""A folder's content, read without any of mdos's code."""

import os
import stat

RECORDS = ("LOGS", "STATE", "memory", "SKILLS_INDEX.md")


def tree(root, without=RECORDS):
    """Each path's kind, mode and content."""
    found = {}
    for folder, folders, files in os.walk(root):
        if folder == str(root):
            folders[:], files = ([n for n in ns if n not in without] for ns in (folders, files))
        for name in folders + files:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = (oct(mode), content)
    return found
