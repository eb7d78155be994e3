"""ODE and PDE solvers, and the networks and tapes that stand in for unknown terms.

Every use of JAX passes through this package, so the settings that must precede it stand here.
They hold for the whole process, which is why the Python API computes in a process of its own.
"""

import os

import jax

jax.config.update("jax_enable_x64", True)
# One fit is a long chain of small steps, which a GPU would not make faster.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)  # every result is wanted at once

# Equinox's error callbacks cannot be stored with compiled code. Without them nothing
# raises, so `solve` reads the result code of every solve.
os.environ["EQX_ON_ERROR"] = "nan"

# XLA runs a loop whose body touches fewer bytes than this as one kernel. Its default of 1024 leaves
# the loops over nodes to an interpreter that is several times slower.
_AS_ONE_KERNEL = "xla_cpu_small_while_loop_byte_threshold=1000000000"
# A short loop that is unrolled is no longer vectorised, and takes longer to compile.
_FLAGS = f"--xla_backend_extra_options={_AS_ONE_KERNEL},xla_cpu_disable_loop_unrolling=true"
if jax.__version__ == "0.10.2":
    # These halve the compile time. Later versions drop them, and abort on an unknown flag.
    _FLAGS += " --xla_cpu_use_fusion_emitters=false --xla_cpu_experimental_ynn_fusion_type="
if _FLAGS not in os.environ.get("XLA_FLAGS", ""):
    os.environ["XLA_FLAGS"] = f"{_FLAGS} {os.environ.get('XLA_FLAGS', '')}".strip()
