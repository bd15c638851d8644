"""Saves the workspace before a turn changes it, so that the person can see the changes and take them back."""
