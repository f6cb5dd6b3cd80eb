import robustbench_lite as rbl
