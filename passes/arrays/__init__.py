"""Strided arrays and the launch's shape, lowered to flat accesses and global ids."""

PASSES = {"vyre-lower-arrays": "lower:LowerArraysPass"}
