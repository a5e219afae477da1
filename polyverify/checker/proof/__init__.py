"""Certificates, and the trees that divide a proof into cases."""
