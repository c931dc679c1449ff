"""Learns a model's format from the way in which its chat template renders a few conversations.

A rendering is cut where it departs from the generation prompt, which is where the model would have begun to write.
Whatever stands there beside the conversation's own words is markup.

    conversations ──▶ renderings ──▶ reasoning ──▶ frame ──▶ calls ──▶ format

`learn` goes through these steps, and `format` puts the result before a profile.
"""
