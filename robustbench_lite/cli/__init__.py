"""The rbl command."""
