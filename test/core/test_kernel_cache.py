import resource
import runpy

SOURCE = """
from cogs_core.kernels.compiling import kernel

@kernel
def scale(x):
    return {} * x
"""


def test_a_kernel_runs_on_a_full_disk_and_leaves_no_stale_cache(tmp_path):
    def load(factor):
        (tmp_path / "kernels.py").write_text(SOURCE.format(factor))
        return runpy.run_path(str(tmp_path / "kernels.py"))["scale"]

    assert load(2)(1) == 2
    scale, unlimited = load(30), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, unlimited[1]))  # the index fits, the code not
    try:
        assert scale(1) == 30
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    assert runpy.run_path(str(tmp_path / "kernels.py"))["scale"](1) == 30
