import gc
import sys

from mdos.core.plugins.loading import shortcut


def main() -> None:
    gc.set_threshold(50_000)  # Start-up makes many objects and no garbage.
    # A hook that runs around every tool can't wait for the whole command line to load.
    if quick := shortcut("".join(sys.argv[1:2])):
        quick(sys.argv[2:])
    else:
        from mdos.cli.main import main as command_line

        command_line()


if __name__ == "__main__":
    main()
