"""Parsers and writers of users' files. They know no model."""
