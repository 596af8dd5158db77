"""Markdown in, typed values out."""
