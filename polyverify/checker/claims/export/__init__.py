"""Exported code: its intermediate form, its rounding errors, and its printers."""
