"""The code and the files that a trial's values depend on.

`hooks` notes what a process opens, `run.witness` turns that into records in the worker, and
`ledger` tells the sweep which records still describe the files.
"""
