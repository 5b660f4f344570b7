"""Turning whatever model a user brings into something that attacks can climb."""
