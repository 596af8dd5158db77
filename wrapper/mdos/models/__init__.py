"""One model protocol, and a file for each route."""
