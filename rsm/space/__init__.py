"""Factors and designs: the only source of points."""
