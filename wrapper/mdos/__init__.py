"""mdos: an agent runtime whose operating system is a folder of Markdown."""
