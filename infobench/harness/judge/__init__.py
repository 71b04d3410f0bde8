"""From trials to intervals and verdicts."""
