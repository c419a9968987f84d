"""One module for each kind of network. Each has a `load` that gives a `Network`: arrays in, arrays out."""
