"""The `eltc` command.

Commands import the compiler's side of eltc only when they run, so `run` and `inspect` work without it.
"""

from __future__ import annotations

import io
import sys
from typing import Any

import click

from eltc.base.errors import Error
from eltc.cli import artifacts, building, listings, running, sweeping
from eltc.cli.signals import exiting_cleanly
from eltc.version import __version__


class _Commands(click.Group):
    """Turns each failure that is not a fault in eltc into one message."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit the terminal's encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with exiting_cleanly():
                return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly, as `| head` expects
            raise
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None
        except MemoryError as error:
            raise click.ClickException(f"out of memory: {error}") from None
        except ModuleNotFoundError as error:
            raise click.ClickException(
                f"this command needs the package {error.name}; install eltc with its dependencies"
            ) from None
        except Error as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[
        building.build,
        building.emit,
        running.run,
        artifacts.inspect,
        sweeping.sweep,
        listings.ops,
        listings.targets,
        listings.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="eltc")
def main() -> None:
    """Build, run and check fused elementwise kernels for CPUs and Vulkan GPUs."""
