"""Keeps the machine from idle sleep while a turn works or waits."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def staying_awake() -> Iterator[None]:
    """A machine that cannot do it goes on without. The desktop is asked from a thread, as it may be slow."""
    ended = threading.Event()
    threading.Thread(target=_stay_awake_until, args=(ended,), daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _stay_awake_until(ended: threading.Event) -> None:
    try:
        from wakepy import keep

        with keep.running(on_fail="pass"):
            ended.wait()
    except Exception:  # it drives the desktop's own services, which fail in their own ways
        log.warning("could not keep the machine awake", exc_info=True)
