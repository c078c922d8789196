"""Internal: random kernels that test the compiler and the emulator against eager mode."""
