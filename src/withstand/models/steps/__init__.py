"""The steps between the user's columns and a core: scalers, imputers, encoders and selectors."""
