"""The `ppamltracer` command."""

import os
import signal
import sys

from ._native import lend_package, run_command


def main() -> int:
    # Python's own dispositions would hold back Ctrl-C, and pass to the programs that `run` starts.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    lend_package(os.path.dirname(__file__))
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
