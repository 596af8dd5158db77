"""The tool registry, and the gate that every action passes."""
