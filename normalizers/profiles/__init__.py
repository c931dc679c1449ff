"""What a model family writes and needs: the type (`profile`), the data (`families`) and the choice (`choice`)."""
