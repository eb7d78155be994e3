"""PySR as an engine. Importing it starts Julia, so it only ever runs in a child process."""
