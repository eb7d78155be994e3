"""The figures of a run. They carry no titles, so that they can go into a paper as they are."""
