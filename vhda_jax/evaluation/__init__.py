"""Measuring models and the dialogs that they write."""
