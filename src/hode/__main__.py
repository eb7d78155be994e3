"""`python -m hode`."""

from hode.cli.app import main

main()
