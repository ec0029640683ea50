"""Learns the tables of an extract one after another, each through the gate and given its parent."""
