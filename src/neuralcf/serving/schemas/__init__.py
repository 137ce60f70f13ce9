"""The Pydantic models of the JSON that the server accepts (`requests`) and sends (`responses`)."""
