"""OpenCL C's types, and NumPy's names for them."""

DTYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "ulong": "uint64",
    "float": "float32",
    "double": "float64",
    "half": "float16",
}
LANES = (2, 3, 4, 8, 16)
# Each scalar and vector type, with its scalar and how many of those it holds.
TYPES = {name: (name, 1) for name in DTYPES}
TYPES |= {f"{name}{lanes}": (name, lanes) for name in DTYPES for lanes in LANES}
