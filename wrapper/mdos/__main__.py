from mdos.cli.main import main

main()
