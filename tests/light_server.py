"""Ask a server everything with some modules absent, and print the statuses. Arguments: MODEL MODULE..."""

import json
import sys
import threading
from http.client import HTTPConnection
from pathlib import Path


def main(model, *absent):
    sys.modules.update(dict.fromkeys(set(absent) - set(sys.modules)))  # importing these now fails
    from neuralcf.cli import main as command
    from neuralcf.serving.server import open_server

    Path("stock.txt").write_text("x-1\nx-2\nx-3\n")
    Path("items.csv").write_text("item,price,brand\nx-1,1.5,a\nx-2,7.25,a\nx-3,2.5,b\n")
    requests = [
        ("/recommend", {"user": "y1", "at": "9 March 2024", "diversity": 0.5}),
        ("/recommend", {"users": ["y1", "y2"], "filter": "price<5", "max_per": {"brand": 1}}),
        ("/recommend", {"history": ["x-1", {"item": "x-2", "time": "2024-03-09"}]}),
        ("/recommend", {"basket": ["x-1"], "exclude_pairs": [{"user": "y1", "item": "x-2"}]}),
        ("/events", {"events": [{"user": "y1", "item": "x-3"}]}),
        ("/predict", {"pairs": [{"user": "y1", "item": "x-1"}]}),
        ("/similar", {"item": "x-1"}),
        ("/audience", {"item": "x-1"}),
        ("/explain", {"user": "y1", "item": "x-1"}),
        ("/page/search", {"side": "item", "text": "x"}),
        *((path, None) for path in ("/page/about", "/info", "/health", "/metrics", "/openapi.json")),
    ]
    with open_server(
        model, "127.0.0.1", 0, "stock.txt", None, None, 1, "items.csv", store="events.db"
    ) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            connection = HTTPConnection(server.url.removeprefix("http://"), timeout=120)
            for path, body in requests:
                connection.request("POST" if body else "GET", path, body and json.dumps(body))
                response = connection.getresponse()
                print(response.status)
                print(response.read()[:200], file=sys.stderr)
            connection.close()
        finally:
            server.stop()
            thread.join()
    sys.stdout = sys.stderr
    Path("pairs.csv").write_text("user,item\ny1,x-1\n")
    for words in ("recommend --all -o all.csv", "explain --user y1 --item x-1", "predict pairs.csv", "info"):
        name, *flags = words.split()
        assert command([name, model, *flags]) == 0


if __name__ == "__main__":
    main(*sys.argv[1:])
