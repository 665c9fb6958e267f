"""One clip over all that the aligned views see."""
