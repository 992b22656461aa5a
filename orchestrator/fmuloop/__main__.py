from fmuloop.cli.app import main

main()
