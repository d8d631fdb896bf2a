"""The cores of models, trees and halfspaces, on the user's own columns."""
