"""From a file or a frame to a table of named columns. Nothing here knows what the columns mean."""
