"""The model file: its format, the migrations from earlier formats, and a model's form within it."""
