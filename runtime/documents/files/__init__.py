"""Whole files: each format finds the text that a person would translate, and keeps the rest."""
