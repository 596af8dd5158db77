"""The parts of a run that the loop calls, and the ways to start and steer one."""
