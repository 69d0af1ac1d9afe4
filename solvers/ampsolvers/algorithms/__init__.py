"""Solvers, one to a file. An iterative one is a start state and a step."""
