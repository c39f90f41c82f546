"""Rewrites of an older file's statement, so that it means today what it meant when saved."""
