"""Eigenstates of one symmetry block at a time: the planner, the solvers and degenerate spaces."""
