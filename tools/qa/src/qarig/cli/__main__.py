from qarig.cli import main

main()
