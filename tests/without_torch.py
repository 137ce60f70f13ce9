"""Ask model files everything in a process where importing PyTorch fails, and print the answers as JSON."""

import json
import sys
import threading
import warnings

import httpx
import pandas as pd

import neuralcf
from neuralcf.serving.server import open_server


class NoTorch:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)


def attempt(job):
    try:
        result = job()
    except neuralcf.NeuralCFError as error:
        return str(error)
    return json.loads(result.to_json(double_precision=4)) if isinstance(result, pd.DataFrame) else result


def answers(path):
    model = neuralcf.load(path)
    user, items = model.data.users.ids[0], model.data.items.ids[:3].tolist()
    pairs = pd.DataFrame({"user": user, "item": items} | dict.fromkeys(model.data.schema.context))
    questions = {
        "scores": lambda: dict(model.recommend(user, k=1000, seen="include")[["item", "score"]].to_numpy()),
        "all": lambda: model.recommend(k=2),
        "at": lambda: model.recommend(user, at="Sat 20:00"),
        "history": lambda: model.recommend(history=items),
        "user and history": lambda: model.recommend(user, history=items),
        "cart": lambda: model.recommend(basket=items),
        "similar items": lambda: model.similar(items[0]),
        "similar users": lambda: model.similar(user=user),
        "audience": lambda: model.audience(items[0]),
        "reasons": lambda: [reason["item"] for reason in model.explain(user, items[0]).reasons],
        "item vectors": model.item_vectors,
        "user vectors": model.user_vectors,
        "predict": lambda: model.predict(pairs),
        "info": lambda: [model.info()[name] for name in ("model_id", "parameters", "shortlist")],
    }
    with warnings.catch_warnings(action="ignore", category=neuralcf.NeuralCFWarning):
        return {name: attempt(question) for name, question in questions.items()}


def server_statuses(path):
    requests = [
        ("/recommend", {"user": "y1"}),
        ("/recommend", {"history": ["x-1", "x-2"]}),
        ("/recommend", {"basket": ["x-1"]}),
        ("/similar", {"item": "x-1"}),
        ("/explain", {"user": "y1", "item": "x-1"}),
    ]
    with open_server(path, "127.0.0.1", 0, None, None, None, 1) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
                return [client.post(route, json=body).status_code for route, body in requests]
        finally:
            server.stop()
            thread.join()


def main(paths):
    sys.meta_path.insert(0, NoTorch())
    found = {path: attempt(lambda path=path: answers(path)) for path in paths}
    log = pd.DataFrame({"user": [*"aabbcc"], "item": [*"xyyzzx"]})
    neumf = neuralcf.load(next(path for path in paths if path.endswith("neumf.plain.ncf")))
    jobs = [
        lambda: neuralcf.NeuMF().fit(log),
        lambda: neuralcf.train(log),
        lambda: neumf.update(log),
        lambda: neumf.export("m.onnx"),
        lambda: neumf.recommend(device="cuda"),
    ]
    found["refusals"] = [attempt(job) for job in jobs]
    found["trained"] = len(neuralcf.train(log, "ease").recommend(k=1))
    found["server"] = server_statuses("0.ncf")
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1:])
