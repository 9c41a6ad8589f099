"""Parse the command line, call one command, and turn errors into messages and exit statuses."""

import argparse
import atexit
import gc
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from softclock import __version__
from softclock.cli.commands import COMMANDS
from softclock.errors import NO_ROOM, AnalysisError, InputError

FAILED, BAD_INPUT = 1, 2  # exit statuses; a command itself gives 0, or 3 if it has not converged


def main(words: list[str] | None = None) -> int:
    # Our own threads do the parallel work; BLAS threads would only spin beside them.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # Searching the libraries' objects for garbage, while importing and again at exit, is a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parse(sys.argv[1:] if words is None else words)
    log, handler = logging.getLogger("softclock"), logging.StreamHandler()
    log.setLevel(logging.WARNING if arguments.quiet else logging.INFO)
    log.addHandler(handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = COMMANDS[arguments.command].execute(arguments)
        print(end="", flush=True)  # a failure at exit would be past our reach
        return status
    except InputError as error:
        for problem in error.problems:
            print(f"error: {problem}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"error: {_explained(error)}", file=sys.stderr)
        return FAILED
    except (AnalysisError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return FAILED
    finally:
        log.removeHandler(handler)


def _explained(error: OSError) -> str:
    place = error.filename
    try:
        print(end="", flush=True)
    except OSError:
        place = place or "standard output"
        with suppress(OSError):
            sys.stdout.close()  # or Python would try it again at exit
    cure = "; make room, and repeat the command. No earlier result is lost" * (error.errno in NO_ROOM)
    return f"{place}: {error.strerror}{cure}" if place else f"{error.strerror or error}{cure}"


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="softclock",
        description="Date species divergences from sequences and fossils.",
        epilog="`softclock FILE.ctl` is short for `softclock run FILE.ctl`.",
    )
    parser.add_argument("--version", action="version", version=f"softclock {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    if not words:
        words = ["run"] if Path("mcmctree.ctl").exists() else ["--help"]
    elif words[0] not in (*COMMANDS, "-h", "--help", "--version") and _belongs_to_run(words[0]):
        words = ["run", *words]
    for name, (summary, add_arguments, _) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name == words[0]:
            add_arguments(command)
    return parser.parse_args(words)


def _belongs_to_run(word: str) -> bool:
    """An option or a file, as against a misspelt command."""
    return word.startswith("-") or "." in word or Path(word).is_file()
