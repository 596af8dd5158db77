"""Memory entries, the daily log, recall and the choice of playbooks."""
