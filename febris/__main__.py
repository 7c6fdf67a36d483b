from febris.cli import main

main()
