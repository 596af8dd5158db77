"""Learning from runs, trying playbooks in isolation, and improving them on evidence."""
