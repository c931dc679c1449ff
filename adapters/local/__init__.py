"""The bundled engine, as a backend: a child process that speaks OpenAI's protocol on a Unix socket."""
