"""CUDA's names in Cling."""
