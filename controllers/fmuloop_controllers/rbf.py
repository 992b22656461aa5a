"""A radial-basis-function network that learns on line."""

import itertools
import math

import numpy as np

from fmuloop import Array, Block, State, field
from fmuloop_controllers.limits import clamp


def grid(points: int, inputs: int) -> Array:
    """Centres spread evenly over [-1, 1] in each input, a row for each."""
    return np.array(list(itertools.product(np.linspace(-1, 1, points), repeat=inputs)))


class RBFNetwork(Block):
    """Gaussian basis functions of any number of inputs, with one output.

        φ_j = exp(-|x - c_j|² / (2 width²)),   divided by their sum if normalised
        output = Σ w_j φ_j
        w_j += dt (gradient φ_j - leak (w_j - resting)),   then held within [low, high]

    The weights start at `resting`. When normalised, the output is a mean of the weights, so it keeps their
    bounds.
    """

    centres: Array = field(grid(5, 2), "", "A row for each neuron, and a column for each input")
    width: float = field(0.25, "", "Standard deviation of each Gaussian", above=0)
    normalised: bool = field(True, "", "Whether the basis functions are divided by their sum")
    resting: float = field(0.0, "", "Where the weights start, and where the leak draws them")
    low: float = field(-math.inf, "", "Lowest weight")
    high: float = field(math.inf, "", "Highest weight")
    leak: float = field(0.0, "1/s", "Rate at which the weights return to rest", min=0)
    weights: State[Array]

    def setup(self) -> None:
        if self.centres.ndim != 2 or not self.centres.size:
            raise ValueError("centres needs a row for each neuron, as in [[-1], [0], [1]] for one input.")
        if not self.low <= self.resting <= self.high:
            raise ValueError("resting must lie between low and high.")
        self.weights = np.full(len(self.centres), self.resting)
        self.activations = np.zeros(len(self.centres))

    def activate(self, inputs: tuple[float, ...] | Array) -> None:
        """Evaluate the basis functions, for `output` and `learn`."""
        neurons, size = self.centres.shape
        if len(inputs) != size:
            raise ValueError("the network needs one input for each column of its centres")
        nearest = math.inf
        for j in range(neurons):
            square = 0.0
            for k in range(size):
                offset = (inputs[k] - self.centres[j, k]) / self.width
                square += offset * offset
            self.activations[j] = square
            nearest = min(nearest, square)
        # Measured from the nearest centre, the sum cannot underflow to 0 however far away the input is.
        shift = nearest if self.normalised else 0.0
        total = 0.0
        for j in range(neurons):
            self.activations[j] = math.exp((shift - self.activations[j]) / 2)
            total += self.activations[j]
        if self.normalised:
            for j in range(neurons):
                self.activations[j] /= total

    def output(self) -> float:
        total = 0.0
        for j in range(len(self.weights)):
            total += self.weights[j] * self.activations[j]
        return total

    def learn(self, gradient: float, dt: float) -> None:
        """Raise the output near the last input at the rate `gradient`, such as a gain times an error."""
        for j in range(len(self.weights)):
            rate = gradient * self.activations[j] - self.leak * (self.weights[j] - self.resting)
            self.weights[j] = clamp(self.weights[j] + dt * rate, self.low, self.high)
