"""`python -m gatescope_app`, which is `gatescope`."""

from gatescope_app.cli import main

if __name__ == "__main__":
    main()
