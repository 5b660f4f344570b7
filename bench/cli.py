"""The `bench` command."""

import _thread
import signal
import sys
import threading
from io import TextIOWrapper

import typer

from attacks.errors import InputError, describe
from bench.commands import check, data, evaluate, leaderboard, listing, report, run, speed, train

app = typer.Typer(
    help="Train ensembles, attack them, and report how robust they really are.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.run)
app.command("train")(train.train)
app.command("eval")(evaluate.evaluate)
app.command("report")(report.report)
app.command("leaderboard")(leaderboard.leaderboard)
app.command("check")(check.check)
app.command("list")(listing.list_names)
app.command("data")(data.data)
app.command("speed")(speed.speed)


def _repeat_lost_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that lands in a finaliser."""
    if unraisable.exc_type is KeyboardInterrupt:
        timer = threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM])
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def main(arguments: list[str] | None = None) -> None:
    """Exit status: 0 done, 1 a check failed or a job crashed, 2 bad input."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as cleanly as on Ctrl-C
    sys.unraisablehook = _repeat_lost_interrupt
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as the files are, whatever the locale
    try:
        app(arguments, prog_name="bench")
    except (InputError, OSError) as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        sys.exit(2)
