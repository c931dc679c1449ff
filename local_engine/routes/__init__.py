"""The ways to run the model, and the choice between them."""
