"""How measurements y follow from z = Φx, one channel to a file."""
