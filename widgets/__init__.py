"""Widgets that draw plain values. They know no domain and do no I/O."""
