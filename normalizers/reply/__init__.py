"""A reply's way out: a backend's events in, legal events out. Streamed and whole replies take this one path.

`pipeline` keeps one `choice` for each choice. A choice sends its text through `scanner` and then `stops`, and its
calls, whether parsed by the server or found in the text, through `calls`.
"""
