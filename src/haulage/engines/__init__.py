"""One folder per engine, behind the interface in `interface.py`. Nothing here knows of jobs or DataHub."""
