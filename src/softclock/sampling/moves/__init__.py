"""Proposals, and their acceptance."""
