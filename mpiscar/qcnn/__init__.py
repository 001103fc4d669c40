"""The quantum convolutional network: its description, training, and the engines that evaluate it."""
