"""Expressions as plain trees: parse, evaluate, tidy, print."""
