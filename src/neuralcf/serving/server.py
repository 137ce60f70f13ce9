"""Open the port, load the files, and answer requests until told to stop."""

import ipaddress
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from neuralcf.core.errors import NeuralCFError, log, missing_extra
from neuralcf.core.files import fingerprint
from neuralcf.core.resources import usable_cpus
from neuralcf.core.run import whole_number
from neuralcf.core.spelling import option
from neuralcf.serving.process import KEY_VARIABLE, ServingPlan, answering, read_api_key
from neuralcf.serving.sockets import open_port, resolve
from neuralcf.serving.supervisor import supervising
from neuralcf.trials.design import TRENDING, checked_trial

_REQUIRED_MODULES = ("fastapi", "uvicorn", "httptools", "prometheus_client")


class Server(NamedTuple):
    """A handle on a server that is ready to run."""

    url: str
    page: bool
    run: Callable[[], None]
    """Answer requests until a signal comes, or `stop` is called from another thread."""
    stop: Callable[[], None]


def serve(
    model: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    store: str | Path | None = None,
    against: str | Path | None = None,
    share: float | None = None,
    interleave: bool = False,
    only_file: str | Path | None = None,
    exclude_file: str | Path | None = None,
    item_features: str | Path | None = None,
    image_col: str | None = None,
    key: bool = True,
    page: bool | None = None,
    workers: int | None = None,
    threads: int | None = None,
) -> None:
    """Answer HTTP requests from a model file until interrupted, and reload the file when it is replaced.

    This needs the `serve` extra. If NEURALCF_API_KEY is set in the environment, requests must carry that key.

    Args:
        model: The path of a saved model.
        host: The address to listen on. "0.0.0.0" lets other machines in, and needs a key.
        port: The port to listen on. 0 takes any free port.
        store: A SQLite file, made if need be, or a postgresql:// URL. With one, the server takes events,
            items and deletions, and learns from them at once.
        against: Run a trial against this model file, which is reloaded too, or against "trending". It needs
            a store. `neuralcf.results` gives the verdict.
        share: The share of the visitors that `against` answers. The default is 0.5.
        interleave: Whether to fill every list from both models in turn, instead of splitting the visitors.
        only_file: A file with one item id on each line. Only these items are listed. The file is reloaded
            when it is replaced.
        exclude_file: A file of the same form, with items that no list may hold.
        item_features: An item table for filters and caps to read, in place of the model's. It is reloaded
            too.
        image_col: A column of `item_features` with the addresses of pictures, which the page then loads.
        key: Whether to require an API key when other machines can connect. Give False only on a network that
            you trust.
        page: Whether to serve the page, and everything else that shows users' ids. By default they are served
            on loopback alone, and not to a request that a proxy has forwarded.
        workers: How many processes answer. On Linux they share one copy of the model's arrays. The default
            is this process alone.
        threads: The most threads that each worker scores with. By default the workers share the CPUs equally.

    Raises:
        NeuralCFError: If a key is needed and not set, the port cannot be opened, or a file cannot be loaded
            at the start.

    Example:
        >>> neuralcf.serve("shop.ncf", port=8080, only_file="in-stock.txt")
    """
    with open_server(
        model,
        host,
        port,
        only_file,
        exclude_file,
        page,
        threads,
        item_features,
        workers,
        image_col,
        key,
        store=store,
        against=against,
        share=share,
        interleave=interleave,
    ) as server:
        server.run()


@contextmanager
def open_server(
    model: str | Path,
    host: str,
    port: int,
    only_file: str | Path | None,
    exclude_file: str | Path | None,
    page: bool | None,
    threads: int | None,
    item_features: str | Path | None = None,
    workers: int | None = None,
    image_col: str | None = None,
    key: bool = True,
    from_shell: bool = False,
    page_records: bool = False,
    store: str | Path | None = None,
    against: str | Path | None = None,
    share: float | None = None,
    interleave: bool = False,
) -> Iterator[Server]:
    """Yield a server that is listening and has a warm model. Requests wait until its `run` is called."""
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise missing_extra("serve", "Serving")
    if not isinstance(model, str | Path):
        raise NeuralCFError("Give the path of a model file to serve. model.save(path) writes one.")
    if image_col and item_features is None:
        raise NeuralCFError(
            f"{option('image_col')} names a column of {option('item_features')}. Give that too."
        )
    if store is not None and not isinstance(store, str | Path):
        raise NeuralCFError(f"Give {option('store')} the path of a SQLite file, or a postgresql:// URL.")
    trial = checked_trial(against, share, interleave, has_store=store is not None)
    count = 1 if workers is None else whole_number(option("workers"), workers, 1)
    if not isinstance(key, bool):
        raise NeuralCFError(f"{option('key')} must be True or False. The key itself goes in {KEY_VARIABLE}.")
    family, wanted = resolve(host, port)
    if key:
        _require_key(host, wanted[0])
    with ExitStack() as stack:
        bound = stack.enter_context(open_port(family, wanted, for_workers=count > 1))
        address, port = bound.getsockname()[:2]
        is_loopback = _is_loopback(address)
        files = {
            "model": model,
            "against": None if trial is None or trial.against == TRENDING else against,
            "only_file": only_file,
            "exclude_file": exclude_file,
            "item_features": item_features,
        }
        plan = ServingPlan(
            paths={name: str(path) for name, path in files.items() if path is not None},
            loopback_host=host if is_loopback else None,
            page=is_loopback if page is None else page,
            page_through_proxy=bool(page),
            first_exclude_file=None if exclude_file is None else fingerprint(Path(exclude_file)),
            threads=max(usable_cpus() // count, 1) if threads is None else threads,
            image_col=image_col,
            from_shell=from_shell,
            page_records=page_records,
            store=None if store is None else str(store),
            trial=None if trial is None else asdict(trial),
        )
        run, stop = stack.enter_context(
            answering(plan, bound) if count == 1 else supervising(plan, bound, count)
        )
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        if not is_loopback and not read_api_key():
            log.info(f"There is no key, so anyone who can reach {url} can read any user's lists and history.")
        log.info(f"Serving {model} at {url}{', with its page' if plan.page else ''}. Ctrl-C stops it.")
        if trial is not None:
            how = (
                "in interleaved lists" if trial.interleave else f"for {trial.share * 100:g}% of the visitors"
            )
            log.info(f"It is on trial against {against}, {how}. neuralcf results gives the verdict.")
        yield Server(url, plan.page, run, stop)


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _require_key(host: str, address: str) -> None:
    """Refuse an address that other machines can reach, unless a key is set."""
    if not _is_loopback(address) and not read_api_key():
        raise NeuralCFError(
            f"Anyone who can reach {host!r} could read any user's lists and history. Set {KEY_VARIABLE} to a "
            f"secret that requests must carry, or give {option('key', False)} on a network that you trust."
        )
