"""Access to a gradient-trained model's network, for checks of its arithmetic."""

import numpy as np
import torch

from neuralcf.core.run import Run
from neuralcf.training.batches import Batch


def shaken(model, data, **values):
    """Fit the model for one step, set these parameters, and draw all others large enough to matter."""
    model.settings = model._asked = model._asked.model_copy(update={"epochs": 1, "batch_size": 10_000})
    model.fit(data, validation=False)
    random = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, part in model.fitted.algorithm.network.named_parameters():
            part.normal_(0, 0.5, generator=random)
            if name in values:
                part.copy_(torch.as_tensor(values[name]))
    model._use(model.fitted.algorithm.network, model.data)
    refresh(model)
    return model


def parameters(model):
    """Return the network's tensors in float64, under their names in the model file."""
    return {name: array.astype(float) for name, array in model.fitted.algorithm.network.to_tensors().items()}


def step(model, users, items, **more):
    """Return the loss and the dense gradients of a batch whose rows have these items, the positive first."""
    batch = Batch(np.int32(users), np.int32(items), np.ones(len(users), np.float32), 0, **more)
    loss, found = model._step(model.fitted.algorithm.network, model.settings, Run())(batch)
    gradients = {name: np.zeros(part.shape) for name, part in model.fitted.algorithm.network.state_dict().items()}
    for name in gradients.keys() & found.keys():
        values, rows = found[name]
        gradients[name][slice(None) if rows is None else rows.numpy()] = values.numpy()
    return loss, gradients


def softplus(x):
    return np.logaddexp(0, x)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
