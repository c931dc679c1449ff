"""The generation loop. A step is schedule, run, sample."""
