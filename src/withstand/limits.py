"""Size limits. Each is well above real use, and is checked before the work starts."""

MAX_COLUMNS = 10_000  # of a table
MAX_VALUES = 4_000_000  # in one input of another shape, such as an image
MAX_SPARSE_CELLS = 250_000_000  # rows × columns of a sparse matrix, which is filled in
MAX_CLASSES = 10_000
MAX_DRAWS = 100_000_000  # that are made for one row
MAX_COUNTED_DRAWS = 10**14  # for one row, where geometry settles them in bulk
MAX_MODEL_BYTES = 2_000_000_000  # of a model file, unpacked
MAX_NODES = 20_000_000  # of a CatBoost model's trees, once its splits on categories are spelled out
MAX_TRUTH_TABLE = (
    100_000_000  # the combinations of the rows' categories that those splits read, summed over splits
)
LARGEST_SCALE = 2.0**20  # of a perturbation, in the search for a row's safe scale
