"""Sweeps: jobs that differ in their hyperparameters."""
