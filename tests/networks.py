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


def learner_of(model):
    """Return a learner whose module shares its parameters' memory with the model's network."""
    scorer = model.fitted.algorithm
    learner = scorer.learner("Testing")
    learner.load(scorer.network.tensors, scorer.data)
    learner.connect(scorer.data)
    return learner


def module_of(model):
    """Return the model's PyTorch module. After changing its parameters in place, call `refresh`."""
    return learner_of(model).module


def refresh(model, learner=None):
    """Answer from the module's parameters as they are now."""
    scorer = model.fitted.algorithm
    scorer.network = (learner or learner_of(model)).fitted(scorer.data)
    scorer.clear_caches()


def shaken(model, data, **values):
    """Fit the model for one step, set these parameters, and draw all others large enough to matter."""
    request(model, epochs=1, batch_size=10_000).fit(data, validation=False)
    random = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, part in module_of(model).named_parameters():
            part.normal_(0, 0.5, generator=random)
            if name in values:
                part.copy_(torch.as_tensor(values[name]))
    refresh(model)
    return model


def parameters(model):
    """Return the network's tensors in float64, under their names in the model file."""
    return {name: array.astype(float) for name, array in model.fitted.algorithm.network.tensors.items()}


def step(model, users, items, **more):
    """Return the loss and the dense gradients of a batch whose rows have these items, the positive first."""
    batch = Batch(np.int32(users), np.int32(items), np.ones(len(users), np.float32), 0, **more)
    learner = learner_of(model)
    loss, found = learner.make_step(model.settings, Run())(batch)
    gradients = {name: np.zeros(part.shape) for name, part in learner.module.state_dict().items()}
    for name in gradients.keys() & found.keys():
        values, rows = found[name]
        gradients[name][slice(None) if rows is None else rows.numpy()] = values.numpy()
    return loss, gradients


def softplus(x):
    return np.logaddexp(0, x)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
