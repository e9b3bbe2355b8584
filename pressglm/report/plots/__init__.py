"""Figures from labelled numbers. matplotlib is imported only when one is drawn."""
