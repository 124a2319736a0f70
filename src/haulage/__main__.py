from haulage.cli import as_program

as_program()
