"""Sphinx's settings. The pages are plain Markdown, so that they also read well on GitHub."""

from importlib.util import find_spec

import withstand

project = "withstand"
release = withstand.__version__
copyright = author = "The withstand developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4  # GitHub's anchors
default_role = "literal"  # docstrings put code in single backticks, as the pages do

autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,ClassifierMixin,tuple,Exception",
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types that users need
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]  # several may share one entry
napoleon_use_rtype = False
strip_signature_backslash = True  # keeps the underscore of `classes_`
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"withstand {release}"
html_copy_source = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def skip_others_members(app, what, name, member, skip, options):
    """Leave out scikit-learn's routing of metadata, and `of`, which builds a result from internal objects."""
    is_routing = name == "get_metadata_routing" or (name.startswith("set_") and name.endswith("_request"))
    return True if is_routing or (name == "of" and what == "class") else None


def leave_out_missing_torch(app, page, source):
    """The manual is not worth a download of several GB. Sphinx's mocks cannot stand in: they fail in annotations."""
    if page == "api/torch" and find_spec("torch") is None:
        advice = "Install PyTorch and build the manual again for the reference of `withstand.torch`."
        source[0] = source[0].replace(".. automodule:: withstand.torch", advice)


def setup(app):
    app.connect("source-read", leave_out_missing_torch)
    app.connect("autodoc-skip-member", skip_others_members)
