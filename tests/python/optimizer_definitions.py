"""The optimizers' steps as their papers and PyTorch's documentation state them, for float64 arrays.

Each takes the arrays and parameters of `tilewise.apply_<name>`, and returns the new weights and
then the new state.
"""

import numpy as np


def apply_sgd(w, g, *, step, lr, weight_decay):
    return (w - lr * (g + weight_decay * w),)


def apply_momentum(w, b, g, *, step, lr, momentum, dampening, weight_decay, nesterov):
    g = g + weight_decay * w
    b = momentum * b + (g if step == 1 else (1 - dampening) * g)
    return w - lr * (g + momentum * b if nesterov else b), b


def update_moments(w, m, v, g, *, lr, beta1, beta2, weight_decay=0, decoupled_weight_decay=False):
    """Returns the decayed weights, both moments and the decayed gradient."""
    if decoupled_weight_decay:
        w = w * (1 - lr * weight_decay)
    else:
        g = g + weight_decay * w
    return w, beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g, g


def apply_amsgrad(w, m, v, max_v, g, *, step, lr, beta1, beta2, eps, **decay):
    w, m, v, _ = update_moments(w, m, v, g, lr=lr, beta1=beta1, beta2=beta2, **decay)
    max_v = np.maximum(max_v, v)
    denominator = np.sqrt(max_v / (1 - beta2**step)) + eps
    return w - lr * m / (1 - beta1**step) / denominator, m, v, max_v


def apply_adam(w, m, v, g, **parameters):
    return apply_amsgrad(w, m, v, 0, g, **parameters)[:3]


def apply_adamw(*arrays, **parameters):
    return apply_adam(*arrays, **parameters, decoupled_weight_decay=True)


def apply_sparse_adam(w, m, v, g, *, step, lr, beta1, beta2, eps):
    w, m, v, _ = update_moments(w, m, v, g, lr=lr, beta1=beta1, beta2=beta2)
    rate = lr * np.sqrt(1 - beta2**step) / (1 - beta1**step)
    return w - rate * m / (np.sqrt(v) + eps), m, v


def apply_nadam(w, m, v, g, *, step, mu_product, lr, beta1, beta2, eps, momentum_decay, **decay):
    w, m, v, g = update_moments(w, m, v, g, lr=lr, beta1=beta1, beta2=beta2, **decay)
    mu, next_mu = (beta1 * (1 - 0.5 * 0.96 ** (t * momentum_decay)) for t in (step, step + 1))
    product = mu_product * mu
    direction = next_mu * m / (1 - product * next_mu) + (1 - mu) * g / (1 - product)
    return w - lr * direction / (np.sqrt(v / (1 - beta2**step)) + eps), m, v


def apply_radam(w, m, v, g, *, step, lr, beta1, beta2, eps, **decay):
    w, m, v, _ = update_moments(w, m, v, g, lr=lr, beta1=beta1, beta2=beta2, **decay)
    limit = 2 / (1 - beta2) - 1
    rho = limit - 2 * step * beta2**step / (1 - beta2**step)
    update = lr * m / (1 - beta1**step)
    if rho > 5:
        rectifier = np.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
        update *= rectifier * np.sqrt(1 - beta2**step) / (np.sqrt(v) + eps)
    return w - update, m, v


def apply_adamax(w, m, u, g, *, step, lr, beta1, beta2, eps, weight_decay):
    g = g + weight_decay * w
    m, u = beta1 * m + (1 - beta1) * g, np.maximum(beta2 * u, abs(g) + eps)
    return w - lr * m / ((1 - beta1**step) * u), m, u


def apply_adagrad(w, total, g, *, step, lr, lr_decay, weight_decay, eps):
    g = g + weight_decay * w
    total = total + g * g
    return w - lr / (1 + (step - 1) * lr_decay) * g / (np.sqrt(total) + eps), total


def apply_rowwise_adagrad(w, total, g, *, step, lr, eps):
    total = total + np.mean(g * g, axis=tuple(range(1, g.ndim)), keepdims=True)
    return w - lr * g / (np.sqrt(total) + eps), total


def apply_proximal_adagrad(w, total, g, *, step, lr, l1, l2):
    total = total + g * g
    rate = lr / np.sqrt(total)
    w = w - rate * g
    return np.sign(w) * np.maximum(abs(w) - rate * l1, 0) / (1 + rate * l2), total


def step_rmsprop(w, v, b, m, g, *, step, lr, alpha, eps, weight_decay, momentum=0):
    """`m` is None unless it is centered."""
    g = g + weight_decay * w
    variance = v = alpha * v + (1 - alpha) * g * g
    if m is not None:
        m = alpha * m + (1 - alpha) * g
        variance = v - m * m
    b = momentum * b + g / (np.sqrt(variance) + eps)
    return w - lr * b, v, b, m


def apply_rmsprop(w, v, g, **parameters):
    return step_rmsprop(w, v, 0, None, g, **parameters)[:2]


def apply_rmsprop_momentum(w, v, b, g, **parameters):
    return step_rmsprop(w, v, b, None, g, **parameters)[:3]


def apply_centered_rmsprop(w, v, m, g, **parameters):
    w, v, _, m = step_rmsprop(w, v, 0, m, g, **parameters)
    return w, v, m


apply_centered_rmsprop_momentum = step_rmsprop


def apply_adadelta(w, v, u, g, *, step, lr, rho, eps, weight_decay):
    g = g + weight_decay * w
    v = rho * v + (1 - rho) * g * g
    delta = np.sqrt(u + eps) / np.sqrt(v + eps) * g
    return w - lr * delta, v, rho * u + (1 - rho) * delta * delta


def apply_lion(w, m, g, *, step, lr, beta1, beta2, weight_decay):
    direction = np.sign(beta1 * m + (1 - beta1) * g)
    return w - lr * (direction + weight_decay * w), beta2 * m + (1 - beta2) * g
