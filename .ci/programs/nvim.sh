from_conda nvim
