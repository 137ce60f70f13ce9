"""Run several worker processes on one port, and start a new one for any that dies.

A worker reads its plan from standard input, writes one line when it is ready or has failed, and stops when
its input ends. So none outlives the supervisor, however that dies.

Uvicorn's supervisor cannot take this one's place. It starts workers through `multiprocessing`, which runs a
script with no main guard again. Its workers outlive a killed parent, and one that cannot start stops all.
"""

import json
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

from neuralcf.core.errors import NeuralCFError, log
from neuralcf.core.spelling import embedded, for_shell, option
from neuralcf.serving import limits
from neuralcf.serving.process import DRAIN_SECONDS, Controls, ServingPlan, answering
from neuralcf.serving.sockets import worker_socket

_WATCH_SECONDS = 0.5
_RETRY_SECONDS = 10
_READY = "ready"


class _Worker:
    def __init__(self, plan: ServingPlan, listener: socket.socket, metrics_folder: str) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | {"PROMETHEUS_MULTIPROC_DIR": metrics_folder},
            start_new_session=True,  # Ctrl-C is for the supervisor, which then stops the workers
            text=True,
        )
        message = {
            "plan": plan,
            "socket": listener.fileno(),
            "log": log.getEffectiveLevel(),
        }
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def wait_until_ready(self) -> None:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if (outcome := json.loads(line) if line else "A worker died as it started.") != _READY:
            raise NeuralCFError(outcome)

    def ask_to_stop(self) -> None:
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            pipe.close()

    def wait(self) -> None:
        try:
            self.process.wait(2 * DRAIN_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()


@contextmanager
def supervising(plan: ServingPlan, port: socket.socket, count: int) -> Iterator[Controls]:
    """Start `count` workers on the port, and yield the controls once all are ready."""
    from prometheus_client.multiprocess import mark_process_dead

    if os.name != "posix":
        raise NeuralCFError(
            f"{option('workers')} needs Linux or macOS. Run several servers behind a load balancer."
        )
    stopping = threading.Event()
    workers: list[_Worker] = []

    def start_worker(listening: bool) -> _Worker:
        # Only the worker keeps its socket open, so the socket stops taking connections when the worker dies.
        with worker_socket(port) as listener:
            if listening:
                listener.listen(limits.CONNECTIONS)
            return _Worker(plan._replace(workers_lock=f"{folder}/loading.lock"), listener, folder)

    def replace_worker(number: int) -> None:
        workers[number].ask_to_stop()
        mark_process_dead(workers[number].process.pid, folder)
        # The others answer every request until this one has loaded the files, and then it listens itself.
        workers[number] = start_worker(listening=False)
        try:
            workers[number].wait_until_ready()
        except NeuralCFError as error:
            log.warning(
                f"The new worker could not start, and is tried again in {_RETRY_SECONDS} s. {embedded(error)}"
            )
            stopping.wait(_RETRY_SECONDS)

    def run() -> None:
        while not stopping.wait(_WATCH_SECONDS):
            for number, worker in enumerate(workers):
                if (status := worker.process.poll()) is not None and not stopping.is_set():
                    log.warning(f"A worker ended with status {status}. Starting another.")
                    replace_worker(number)

    with TemporaryDirectory(prefix="neuralcf-metrics-") as folder:
        try:
            workers.extend(start_worker(listening=True) for _ in range(count))
            for worker in workers:
                worker.wait_until_ready()
            yield run, stopping.set
        finally:
            for worker in workers:
                worker.ask_to_stop()
            for worker in workers:
                worker.wait()


def _report(outcome: str) -> None:
    """Tell the supervisor how this worker's start went, unless it has stopped meanwhile."""
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{json.dumps(outcome)}\n".encode())


def _spell_for_shell(record: logging.LogRecord) -> bool:
    record.msg = for_shell(record.msg)
    return True


def _work() -> None:
    """Be one worker."""
    message = json.loads(sys.stdin.readline())
    plan, handler = ServingPlan(*message["plan"]), logging.StreamHandler()
    if plan.from_shell:
        handler.addFilter(_spell_for_shell)
    log.addHandler(handler)
    log.setLevel(message["log"])
    listener = socket.socket(fileno=message["socket"])
    try:
        with answering(plan, listener) as (run, stop):
            _report(_READY)

            def stop_with_input() -> None:
                while os.read(sys.stdin.fileno(), 1):
                    pass
                stop()

            threading.Thread(target=stop_with_input, daemon=True).start()
            run()
    except NeuralCFError as error:
        _report(embedded(error))
        sys.exit(2)


if __name__ == "__main__":
    _work()
