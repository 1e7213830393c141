"""Chooses what one call does, or says why it does no more."""
