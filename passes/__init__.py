"""Validation, lowering, analyses, optimisation and legalisation, as xDSL passes."""
