"""Trials, run in worker processes on this machine or through Dask."""
