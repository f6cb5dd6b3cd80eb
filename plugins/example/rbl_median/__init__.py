"""Declares the plugin. Keep torch out of this file, so that `rbl list` stays quick."""

import robustbench_lite as rbl


@rbl.hookimpl
def register_plugins() -> list[rbl.Defense]:
    return [rbl.Defense("median", "rbl_median.defense:defend", "A median filter", api=1)]
