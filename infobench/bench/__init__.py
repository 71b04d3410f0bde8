"""Runs the benchmark suite, compares commits, and keeps the history."""
