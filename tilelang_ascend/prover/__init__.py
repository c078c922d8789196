"""Internal: proves with Z3 what the emulator checks for one run, for all sizes at once.

`execution` runs the final HIVM on symbols (`terms`, `scalars`, `views`), one arbitrary block and
one arbitrary iteration of each loop. `footprints` says what each instruction touches. `goals` turns
that into claims, and `solver` decides them. Nothing that a pass has noted in the IR is believed.
"""
