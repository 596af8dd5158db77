"""What stands between an action and the machine, and between a claim and a verdict."""
