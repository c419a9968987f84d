"""Train an encoder or a classifier on a site's own images."""
