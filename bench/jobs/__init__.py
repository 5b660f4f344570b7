"""Units of work, named by a hash of all that can change their result, and running them."""
