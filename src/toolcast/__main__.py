from toolcast._cli import main

main()
