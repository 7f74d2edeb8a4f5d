"""Asking whether a read would have to wait for the writer. No one call does this on every system.

A thread that reads ahead would be portable, but it cannot be stopped while it waits.
"""

import os
import stat
import sys


def is_readable(descriptor: int, timeout: float | None) -> bool:
    """Wait up to `timeout` seconds for data or the end. With None, a read may follow at once."""
    return stat.S_ISREG(os.fstat(descriptor).st_mode) or _wait_for_stream(descriptor, timeout)


if sys.platform == "win32":
    import _winapi
    import msvcrt
    import time

    _POLL_SECONDS = 0.001

    def _wait_for_stream(descriptor: int, timeout: float | None) -> bool:
        """`select` takes only sockets here, so a pipe is polled."""
        if timeout is None:
            return True  # the read itself waits
        handle, deadline = msvcrt.get_osfhandle(descriptor), time.monotonic() + timeout
        try:
            while not _winapi.PeekNamedPipe(handle)[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)
        except BrokenPipeError:  # the writer has finished
            return True
        except OSError:  # a console, whose next line may be long in coming
            return False
        return True

else:
    import select

    def _wait_for_stream(descriptor: int, timeout: float | None) -> bool:
        return bool(select.select([descriptor], [], [], timeout)[0])
