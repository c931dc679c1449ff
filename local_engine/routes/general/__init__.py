"""The general routes: any architecture that transformers has, under the engine's own scheduler.

paged   transformers' layers, with attention over the engine's paged cache, and all sequences in one batch
plain   transformers' own cache for each sequence, and one call for each
int8    puts either one's linear layers on the C kernel
choose  takes the first that matches the model's own forward pass
"""
