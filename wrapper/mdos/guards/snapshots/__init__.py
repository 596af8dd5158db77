"""Snapshots of a project: a manifest of entries, over a content-addressed store."""
