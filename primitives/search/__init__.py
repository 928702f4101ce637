"""Breadth-first searches: one engine of steps, and the two searches that it drives."""
