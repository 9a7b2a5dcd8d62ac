"""Names for the NumPy array types in use. Shapes, units and frames are stated where they occur."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Float32 = NDArray[np.float32]
Float64 = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]
