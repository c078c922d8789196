"""This folder is on the PYTHONPATH of an emulating process's children."""
