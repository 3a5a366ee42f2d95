"""Showing progress and text at the terminal."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

LINE_SECONDS = 10  # between the lines that stand for a bar where there is no terminal
BRIEF_SECONDS = 2  # before the first such line of work that is usually brief


def plain_console(stderr: bool = False) -> Console:
    """Return a console on which text stays text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextlib.contextmanager
def progress_bar(title: str, brief: bool = False) -> Iterator[Callable[..., None]]:
    """Give a function of the share done, and a remark if any. With no terminal, it prints some lines.

    Work that is usually `brief` leaves no bar behind, and prints no line unless it lasts.
    """
    console = plain_console(stderr=True)
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    remark = TextColumn("{task.description}", markup=False)
    with Progress(
        title,
        *columns,
        remark,
        console=console,
        refresh_per_second=2,
        transient=brief,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # above the bar, unless it goes to a file
    ) as bar:
        task = bar.add_task("", total=1)
        next_line = time.monotonic() + BRIEF_SECONDS if brief else -math.inf

        def show(share: float, remark: str = "") -> None:
            nonlocal next_line
            bar.update(task, completed=min(share, 1), description=remark)
            if bar.disable and time.monotonic() >= next_line:
                next_line = time.monotonic() + LINE_SECONDS
                with contextlib.suppress(BrokenPipeError):  # a reader that has gone must not cost the work
                    print(f"{title} {min(share, 1):4.0%}  {remark}", file=sys.stderr, flush=True)

        yield show


def print_over_bar(line: str) -> None:
    """Print a line on a terminal where another process may be showing its progress bar."""
    erase_bar = "\r\x1b[K" if sys.stdout.isatty() else ""
    print(erase_bar + line, flush=True)


def working(title: str) -> contextlib.AbstractContextManager[object]:
    """Show a spinner on a terminal, for work of unknown length."""
    return plain_console(stderr=True).status(title)
