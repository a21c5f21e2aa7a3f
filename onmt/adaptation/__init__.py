"""From translation memories to training data, and to an adapted model."""
