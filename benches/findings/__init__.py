"""Checks that find false statements in a verdict, with no code in common with herdsim."""
