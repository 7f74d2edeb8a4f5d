"""Working out a module's `Config` and weights from what it computes.

One forward pass is recorded as a graph of ATen operations. Its products mark out the sublayers.
Each part between them is then run on inputs of our own, and fitted to what the eager model has in
that place. So names, layouts and the way in which a formula is written do not matter.
"""
