from ampsweep.cli.commands import main

main()
