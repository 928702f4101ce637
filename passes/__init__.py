"""Validation, lowering, analyses, optimisation and legalisation, as xDSL passes."""

PASSES = {"vyre-inline": "inline:InlinePass"}
