"""The program's exit statuses besides 0."""

CHECK_FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130  # as shells report Ctrl+C
TERMINATED = 143  # and SIGTERM
