"""The mock model in a process of its own, where it shares no interpreter lock with the client's clock."""

import multiprocessing

from tests.support.peers import MockModel


class ModelProcess:
    def __enter__(self):
        self._link, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=[theirs], daemon=True)
        self._process.start()
        self.url = self._link.recv()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    def script(self, *steps):
        """Returns the marker to put in the prompt."""
        self._link.send(steps)
        return self._link.recv()

    def began_at(self):
        """The monotonic time at which the last script's first reply began."""
        self._link.send(None)
        return self._link.recv()


def _serve(link):
    with MockModel() as model:
        link.send(model.url)
        while True:
            if steps := link.recv():
                script = model.script(*steps)
                link.send(script.marker)
            else:
                link.send(script.sent_at[0])
