#!/bin/sh -e
# The tables are the made-up ones of docs/tutorial.md.
# Run sign_off.py first: it saves the Pipeline that the robust model is held against.
withstand init parts.csv --target grade > draft.toml
withstand train parts.csv --target grade --spec parts.toml --out run
withstand compare run/model.withstand pipeline.withstand new_parts.csv --by site --require 'probabilistic>=0.85' --out signed
