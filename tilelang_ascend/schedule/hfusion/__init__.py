"""Passes from HFusion to HFusion."""
