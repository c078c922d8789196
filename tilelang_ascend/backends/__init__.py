"""Internal: turns a `Compiled` record into what a device toolchain takes."""
