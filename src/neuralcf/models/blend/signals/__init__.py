"""The blend's own signals, each in a file. members.py lists them."""
