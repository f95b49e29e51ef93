from aspect_fsl_cli.main import program

program()
