"""Reading and writing: between files or tables and the containers of `neuralcf.data`."""
