"""Ternary cloud screening and CCSDS 123 compression, from images to FPGA bitstreams.

`__init__.pyi` lists the public names. Each loads on first use, since torch alone takes seconds.
"""

import os

import lazy_loader

__version__ = "0.3.0"

# On a busy machine, torch's spinning threads slow a small network more than tenfold.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
