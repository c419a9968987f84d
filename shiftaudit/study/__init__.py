"""Experiments on a user's own labelled images: evaluating, and training."""
