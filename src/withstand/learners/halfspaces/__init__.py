"""Fitting halfspaces: by descent on a surrogate, or by separating the rows' sets."""
