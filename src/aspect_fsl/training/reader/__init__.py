"""Training the traversal that weighs the blocks, on several labelled collections."""
