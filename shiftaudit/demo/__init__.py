"""The demonstration, on drawn phantoms."""
