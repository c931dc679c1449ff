"""What a model family writes and needs: the type (`profile`), the data (`bases`, `families`) and the `choice`."""
