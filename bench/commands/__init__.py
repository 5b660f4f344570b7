"""One file for each command of `bench`. Each imports what it needs only when it runs."""
