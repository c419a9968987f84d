"""What products and people say about images, in the forms that they send it."""
