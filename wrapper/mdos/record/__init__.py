"""Shared types, workspace paths, the journal and the views folded from it."""
