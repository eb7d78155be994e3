"""hode: find the equations behind measurements."""
