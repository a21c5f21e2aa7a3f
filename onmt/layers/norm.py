"""Layer normalization."""

import runtime as rt

NORM_EPSILON = 1e-12


class LayerNorm(rt.layers.Module):
    def __init__(self, epsilon: float = NORM_EPSILON) -> None:
        super().__init__()
        self.epsilon = epsilon

    def __call__(self, x: rt.Tensor) -> rt.Tensor:
        gamma = self.variable("gamma", [x.depth], rt.ones)
        return rt.nn.layer_norm(x, gamma, self.variable("beta", [x.depth], rt.zeros), self.epsilon)
