"""The U-Net, its quantizers, training and export. Import the modules: most load torch."""

import logging
import warnings

# Brevitas and torch remark on features that we do not use, some as soon as they are imported.
warnings.filterwarnings("ignore", message="fast_hadamard_transform|Named tensors")
logging.getLogger("torch.utils.cpp_extension").addFilter(
    lambda record: "No CUDA runtime" not in record.getMessage()
)
