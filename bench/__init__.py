"""Times Nock beside its peers. Run `python -m bench --help`."""
