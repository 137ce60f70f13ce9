"""Access to a gradient-trained model's network, for checks of its arithmetic."""

from dataclasses import replace

import numpy as np
import torch

from neuralcf.core.run import Run
from neuralcf.training.batches import Batch


def request(model, **settings):
    """Change the settings from which the model's next fit starts."""
    model.settings = model.requested.values.model_copy(update=settings)
    model._requested = replace(model.requested, values=model.settings)
    return model


def refresh(model):
    """Compute the embeddings again, after the network's parameters were changed in place."""
    scorer = model.fitted.algorithm
    if not scorer.reads_log:  # it has released what only training needed, such as the graph
        scorer.connect(scorer.network, scorer.data)
    scorer.set_network(scorer.network, scorer.data)


def shaken(model, data, **values):
    """Fit the model for one step, set these parameters, and draw all others large enough to matter."""
    request(model, epochs=1, batch_size=10_000).fit(data, validation=False)
    random = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, part in model.fitted.algorithm.network.named_parameters():
            part.normal_(0, 0.5, generator=random)
            if name in values:
                part.copy_(torch.as_tensor(values[name]))
    refresh(model)
    return model


def parameters(model):
    """Return the network's tensors in float64, under their names in the model file."""
    return {name: array.astype(float) for name, array in model.fitted.algorithm.network.to_tensors().items()}


def step(model, users, items, **more):
    """Return the loss and the dense gradients of a batch whose rows have these items, the positive first."""
    batch = Batch(np.int32(users), np.int32(items), np.ones(len(users), np.float32), 0, **more)
    scorer = model.fitted.algorithm
    loss, found = scorer.make_step(scorer.network, model.settings, Run())(batch)
    gradients = {name: np.zeros(part.shape) for name, part in scorer.network.state_dict().items()}
    for name in gradients.keys() & found.keys():
        values, rows = found[name]
        gradients[name][slice(None) if rows is None else rows.numpy()] = values.numpy()
    return loss, gradients


def softplus(x):
    return np.logaddexp(0, x)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
