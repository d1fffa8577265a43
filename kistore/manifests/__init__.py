"""KernelIndex's manifest kinds, their validation, and the labels that go with them."""
