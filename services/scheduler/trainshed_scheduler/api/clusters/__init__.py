"""Ray clusters, and the machines that join them."""
