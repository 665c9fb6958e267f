"""Optimisers propose batches of poses and know nothing of images. ``methods.OPTIMIZERS`` lists them."""
