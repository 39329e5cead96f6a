"""What can be found wrong with a problem before it is solved."""
