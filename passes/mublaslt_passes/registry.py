"""Every pass, by the name that it has on the command line."""

from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.pipeline import Pipeline

PASSES: dict[str, type[ModulePass]] = {
    each.name: type(each) for each in (Pipeline(), *Pipeline().steps())
}
