"""Users' files and frames as columns, labels and a matrix of features. Only `doses` loads without pandas."""
