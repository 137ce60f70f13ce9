"""Open a file or a data frame as a table of named columns. Nothing here knows what the columns mean."""
