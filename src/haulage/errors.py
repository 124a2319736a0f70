"""Errors whose message is meant for the user: what went wrong, where, and what to do."""


class HaulageError(Exception):
    """Something failed or differs."""

    exit_status = 1


class UsageError(HaulageError):
    """The call or a file is wrong, and nothing was touched."""

    exit_status = 2
