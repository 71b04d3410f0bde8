"""The work behind the commands on sweeps: the harness, joined with the lecture's claims."""
