"""Internal: joins the tracer, the passes and the emulator into kernels and programs."""
