"""Views of an audit for people and programs: text, JSON, a page and a table of rows."""
