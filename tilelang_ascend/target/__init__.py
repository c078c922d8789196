"""Internal: the chips, as frozen records, and the vendor's toolchain."""
