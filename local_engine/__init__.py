"""The bundled inference engine: tokens in, tokens out, behind a small HTTP server on a Unix socket.

    api       reads requests and writes replies
    startup   loads a model of any kind, on the best device
    core      a language model's step: schedule, run, sample
    encoders  embedding models and rerankers
    text      the chat template, the tokenizer and grammars
    routes    the ways to run a language model on a CPU or a GPU, and the choice between them
    model     a model's files, and the engine's own definition of four families

Each layer imports only those below it. Importing the package itself loads nothing, not even torch.
"""
