"""What kernel authors call, and its eager meaning. `tilelang_ascend` exports the public names."""
