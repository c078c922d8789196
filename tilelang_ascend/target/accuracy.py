"""What to say of instructions that are less exact than their names."""

APPROXIMATE = {
    "rsqrt": (
        "on A2 and A3 the instruction for `rsqrt` is only good to about 3e-3; it is exact here. "
        "For more digits, divide by `sqrt`."
    ),
    "rec": (
        "on A2 and A3 the instruction for `reciprocal` is only good to about 3e-3; it is exact "
        "here. For more digits, divide."
    ),
}
HF32 = (
    "this product asks for HF32, so a device rounds its float32 operands to about three decimal "
    "digits. Here they are not rounded."
)
