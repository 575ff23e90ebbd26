"""How kernels are compiled, run in threads and stopped. None of it knows any geometry."""
