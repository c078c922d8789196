"""What a device would reject in an `ascendc_pto` kernel.

TileLang turns each `T.tile` call, copy and product into one Ascend C call. Our compiler could widen
the types, split the work and add temporaries, and so repair the kernel without a word. These rules
run before it gets the chance. `tables` holds the facts, with their sources.
"""
