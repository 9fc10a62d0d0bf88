from spark_imbal.cli.app import main

main()
