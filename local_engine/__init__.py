"""The bundled inference engine: tokens in, tokens out, behind a small HTTP server on a Unix socket.

    api     reads OpenAI's requests and writes its replies
    text    the chat template, the tokenizer and grammars
    core    a step: schedule, run, sample
    routes  the ways to run the model on a CPU or a GPU, and the choice between them
    model   the model's files and its one definition

Each layer imports only those below it. Importing the package itself loads nothing, not even torch.
"""
