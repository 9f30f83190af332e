"""Starts a worker, which each round does at least once."""

import sys

from runner.importing import lasting_imports

if __name__ == "__main__":
    with lasting_imports():
        from runner.measuring.worker import server
    server.main(*map(int, sys.argv[1:]))
