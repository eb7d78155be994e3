"""Hybrid and symbolic models, their solvers, and synthetic data.

Every use of JAX passes through this package, so the settings that must precede it stand here.
"""

import os

import jax

jax.config.update("jax_enable_x64", True)
# One fit is a long chain of small steps. Only `batch` goes to a GPU, and it takes what it needs.
jax.config.update("jax_default_device", "cpu")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Equinox's error callbacks cannot be stored with compiled code. Without them nothing
# raises, so `solve` reads the result code of every solve.
os.environ["EQX_ON_ERROR"] = "nan"

# XLA runs a loop whose body touches fewer bytes than this as one kernel. Its default of 1024 leaves
# the loops over nodes to an interpreter that is several times slower.
_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000"
if jax.__version__ == "0.10.2":
    # These halve the compile time. Later versions drop them, and abort on an unknown flag.
    _FLAGS += " --xla_cpu_use_fusion_emitters=false --xla_cpu_experimental_ynn_fusion_type="
if _FLAGS not in os.environ.get("XLA_FLAGS", ""):
    os.environ["XLA_FLAGS"] = f"{_FLAGS} {os.environ.get('XLA_FLAGS', '')}".strip()
