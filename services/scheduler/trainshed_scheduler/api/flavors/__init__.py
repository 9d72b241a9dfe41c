"""Flavors: named sets of resources, which administrators define and jobs ask for."""
