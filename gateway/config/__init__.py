"""The config: what it may say (`schema`), how its file is read (`source`), and how mistakes are told (`load`)."""
