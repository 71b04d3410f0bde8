"""`python -m infobench`."""

from infobench.cli import app

if __name__ == "__main__":
    app(prog_name="infobench")
