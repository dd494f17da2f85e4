from harnessdsl.cli import main

main()
