"""The stages, what each needs, and what can be reused."""

# For hode's own processes, before they import NumPy: OpenBLAS starts a thread for each core as it
# loads, and those spin although `setup.py` lets it use only one.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
