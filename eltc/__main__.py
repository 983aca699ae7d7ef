"""The entry point of `eltc` and of `python -m eltc`."""

import sys


def main() -> None:
    try:
        from eltc import cli
    except ModuleNotFoundError as error:  # in an install with only the runtime
        sys.exit(f"Error: the command line needs the package {error.name}; pip install click rich")
    cli.main(prog_name="eltc")


if __name__ == "__main__":
    main()
