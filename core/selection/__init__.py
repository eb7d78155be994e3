"""Refitting, improving and ranking candidate equations, and the verdict on them."""
