# A GitHub Actions job that fails when a committed run no longer reproduces.
# It expects the run in results/main, and hode with its pinned versions in requirements.txt.
name: reproduce
on: [push, pull_request]
jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11", cache: pip}
      - run: pip install -r requirements.txt
      - run: hode verify results/main --runs repeats
      - if: failure()
        uses: actions/upload-artifact@v4
        with: {name: repeats, path: repeats}
