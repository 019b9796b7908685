from agents.cli import main

main(prog_name="gpu-market")
