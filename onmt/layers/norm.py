"""Layer normalization, and RMS normalization."""

import runtime as rt

NORM_EPSILON = 1e-12


class LayerNorm(rt.layers.Module):
    def __init__(self, epsilon: float = NORM_EPSILON) -> None:
        super().__init__()
        self.epsilon = epsilon

    def __call__(self, x: rt.Tensor) -> rt.Tensor:
        gamma = self.variable("gamma", [x.depth], rt.ones)
        return rt.nn.layer_norm(x, gamma, self.variable("beta", [x.depth], rt.zeros), self.epsilon)


class RmsNorm(LayerNorm):
    """Layer normalization without centering or a bias (Zhang and Sennrich, 2019)."""

    def __call__(self, x: rt.Tensor) -> rt.Tensor:
        return rt.nn.rms_norm(x, self.variable("gamma", [x.depth], rt.ones), self.epsilon)
