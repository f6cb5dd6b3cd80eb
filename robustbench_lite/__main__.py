from robustbench_lite.cli.main import main

main(prog_name="rbl")
