"""Lesions that are proposed without a click."""
